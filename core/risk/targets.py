"""What a model predicts: a first diagnosis, or an event that can recur, within a horizon."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Final

from core.contracts.errors import UserError
from core.history.code_sets import CodeSet, code_set, read_code_set
from core.history.histories import SETTINGS

MAX_TARGETS: Final = 30
MAX_HORIZON_WEEKS: Final = 520
READMISSION_DAYS: Final = 30
DAYS_FOR_TWO_CLAIMS: Final = 730


@dataclass(frozen=True)
class Target:
    """A claim shows it by having one of `codes` and one of `settings`. Either may be empty, for any.

    Ages are in completed years, and both ends are included. With `min_claims` of 2, a diagnosis takes claims
    on two days within two years, or one stay. A claim for tests alone shows no diagnosis, unless
    `count_tests`. A `readmission` is a stay within 30 days of the one before, and is predicted in those days.

    A claim with a code of `exclude` shows nothing. If it begins a stay, that stay is no event.
    """

    name: str
    codes: CodeSet = field(default_factory=dict)
    horizon_weeks: int = 52
    min_age: int | None = None
    max_age: int | None = None
    settings: Sequence[str] = ()
    min_claims: int = 1
    count_tests: bool = False
    recurs: bool = False
    readmission: bool = False
    exclude: CodeSet = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", self.name):
            raise UserError(f"target {self.name!r}: use up to 40 lower-case letters, digits and underscores")
        if fault := self._fault():
            raise UserError(f"target {self.name}: {fault}")

    def _fault(self) -> str | None:
        if type(self.horizon_weeks) is not int or not 1 <= self.horizon_weeks <= MAX_HORIZON_WEEKS:
            return f"horizon_weeks is a whole number from 1 to {MAX_HORIZON_WEEKS}"
        ages = [age for age in (self.min_age, self.max_age) if age is not None]
        if any(type(age) is not int or age < 0 for age in ages) or ages != sorted(ages):
            return "min_age and max_age are whole years, the lower first"
        if not isinstance(self.settings, list | tuple) or any(s not in SETTINGS[1:] for s in self.settings):
            return f"settings is a list of some of {', '.join(map(str, SETTINGS[1:]))}"
        if any(type(flag) is not bool for flag in (self.count_tests, self.recurs, self.readmission)):
            return "count_tests, recurs and readmission are true or false"
        if type(self.min_claims) is not int or self.min_claims not in ((1,) if self.recurs else (1, 2)):
            return "min_claims is 1 or 2, and 1 for an event that recurs"
        if self.readmission and not (self.recurs and list(self.settings) == ["inpatient"]):
            return 'a readmission needs "recurs": true and "settings": ["inpatient"]'
        if not self.codes and not self.settings:
            return 'give its codes by system, as {"codes": {"icd-10-cm": ["E11"]}}, or its settings'
        return None

    @property
    def horizon_days(self) -> int:
        return READMISSION_DAYS if self.readmission else 7 * self.horizon_weeks

    @property
    def horizon_text(self) -> str:
        return f"{READMISSION_DAYS} days" if self.readmission else f"{self.horizon_weeks} weeks"


_MATERNITY_OR_PLANNED = code_set(
    "630-679 V22-V24 !V222 V27 V28 V30-V39 V57 V580 V581", "O Z332 Z34-Z39 Z50 Z510 Z511"
)
"""Pregnancy and birth, rehabilitation, radiotherapy and chemotherapy: stays that no outreach prevents."""

TARGETS: Final = {
    target.name: target
    for target in (
        Target("autism", code_set("299", "F84 !F842"), max_age=6),
        Target("adhd", code_set("314", "F90"), max_age=17),
        Target("asthma", code_set("493", "J45 J46")),
        Target("ckd", code_set("403 404 585", "E0822 E0922 E1022 E1122 E1322 I12 I13 N18")),
        Target("copd", code_set("491 492 496", "J41-J44")),
        Target(
            "dementia",
            code_set("290 2941 2942 3310 3311 3312 33182", "F00-F03 F051 G30 G310 G311 G3183"),
            min_age=40,
        ),
        Target("depression", code_set("2962 2963 3004 311", "F0631 F0632 F32 F33 F341")),
        Target("diabetes", code_set("249 250 3572 3620 36641", "E08-E14")),
        Target(
            "heart_failure",
            code_set(
                "39891 40201 40211 40291 40401 40403 40411 40413 40491 40493 428", "I0981 I110 I130 I132 I50"
            ),
        ),
        Target("hypertension", code_set("36211 401-405 4372", "H3503 I10-I16 I1A I674")),
        Target("admission", settings=["inpatient"], recurs=True, exclude=_MATERNITY_OR_PLANNED),
        Target("emergency", settings=["emergency"], recurs=True),
        Target(
            "readmission",
            settings=["inpatient"],
            recurs=True,
            readmission=True,
            exclude=_MATERNITY_OR_PLANNED,
        ),
    )
}
_OPTIONS = [each.name for each in fields(Target)][2:]


def parse_target(text: str) -> Target:
    """A built-in name, or `name=prefix,prefix`. A prefix may name its system, as in `drug:insulin`."""
    name, defined, prefixes = text.partition("=")
    name = re.sub(r"[- ]", "_", name.strip().lower())
    if not defined:
        if name not in TARGETS:
            raise UserError(f"no built-in target {name!r}: use {', '.join(TARGETS)}, or NAME=PREFIX,PREFIX")
        return TARGETS[name]
    stated: dict[str, list[str]] = {}
    for term in prefixes.replace(",", " ").split():
        system, _, prefix = term.rpartition(":")
        prefix = "!" * system.startswith("!") + prefix.upper()
        bare = prefix.lstrip("!")
        if not system and re.match(r"V|E[89]\d\d|E0\d\d", bare):
            raise UserError(
                f"target {name}: {prefix} may be ICD-9 or ICD-10; write icd-9-cm:{prefix} or icd-10:{prefix}"
            )
        stated.setdefault(system or ("icd-9-cm" if bare[:1].isdigit() else "icd-10"), []).append(prefix)
    if not stated:
        raise UserError(f"target {name}: list its code prefixes after the =")
    return Target(name, read_code_set(f"target {name}", stated))


def read_targets(stated: Any) -> list[Target]:
    """From `{name: {"codes": {system: prefixes}, "horizon_weeks": 52, ...}}`, with any fields of `Target`.

    A built-in target keeps those that are left out, but for one that is given other codes.
    """
    if not isinstance(stated, Mapping) or not all(isinstance(each, Mapping) for each in stated.values()):
        raise UserError('the targets must be a JSON object such as {"gout": {"codes": {"icd-10": ["M10"]}}}')
    targets = []
    for name, given in stated.items():
        if unknown := sorted(set(given) - {"codes", *_OPTIONS}):
            raise UserError(f"target {name!r}: no setting {unknown[0]!r}; use codes, {', '.join(_OPTIONS)}")
        own: dict[str, Any] = (
            {"codes": read_code_set(f"target {name!r}", given["codes"])} if "codes" in given else {}
        )
        built_in = name in TARGETS and (not own or TARGETS[name].recurs)
        if "exclude" in given:
            codes = given["exclude"]
            own["exclude"] = {} if codes == {} else read_code_set(f"target {name!r}, exclude", codes)
        defaults: dict[str, Any] = vars(TARGETS[name]) if built_in else {"name": name}
        targets.append(Target(**defaults | dict(given) | own))
    return targets
