"""The features that each of a visit's facts gives a model."""

import math
import re
from bisect import bisect_right
from collections.abc import Collection
from unicodedata import normalize

from core.coding.facts import ENTRY, FIELD, ITEM_COLUMNS, MAX_LABEL, TEXT, Fact
from core.coding.lab_values import number, read_result
from core.coding.stemming import stems
from core.coding.text.context import Scan
from core.coding.text.status import Status
from core.coding.visit_record import DIAGNOSIS, DRUG, LAB, PROCEDURE, RADIOLOGY

_AGES = (1, 2, 4, 7, 12, 15, 18, 22, 27, 33, 40, 46, 52, 58, 65, 72, 80, 88)
# Usual clinical limits. A value gives its band and the wider band around it, so that neighbours share.
_BANDS: dict[str, tuple[float, ...]] = {
    "age": _AGES,
    "pulse": (45, 60, 75, 90, 100, 115, 130, 150, 175),
    "resp": (10, 14, 19, 22, 26, 32, 42),
    "temp": (35, 36.3, 37.1, 37.5, 38, 38.6, 39.4),
    "sbp": (80, 95, 110, 125, 140, 160, 180, 200),
    "dbp": (45, 60, 70, 80, 90, 100, 115),
    "spo2": (85, 90, 93, 95, 97, 99),
}
_CODED_FIELDS = ("room", "room_dc", "ward", "department", "clinic")
_SMALL_COUNT = 12
_FAHRENHEIT_FROM = 70
_DOSE_WORDS = frozenset(stems("mg mcg ml gm iu unit tab tablet cap capsule inj injection solution oral hcl"))
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]{2,}")
_NGRAM = 4


def features_of(fact: Fact, ignored: Collection[str]) -> list[str]:
    """Each is `family:detail`. A fact with none says nothing."""
    kind, *fields = fact
    if kind in ITEM_COLUMNS:
        named = zip(ITEM_COLUMNS[kind], fields, strict=True)
        # `name` is ignored as the patient's name, never as a test's.
        fields = [
            _plain(value) if column == "name" or column not in ignored else "" for column, value in named
        ]
    if kind == FIELD:
        return _field_features(*fields)
    if kind == ENTRY:
        return _text_features(*fields)
    if kind == DRUG:
        return _drug_features(*fields)
    if kind == LAB:
        return _lab_features(*fields)
    if kind == RADIOLOGY:
        location, position, _ = fields
        named_parts = {"site": location, "view": position, "study": location and f"{location}|{position}"}
        return [f"{family}:{detail}" for family, detail in named_parts.items() if detail]
    if kind == PROCEDURE:
        return [f"procedure:{word}" for word in (fields[0], *stems(fields[1])) if word]
    if kind == TEXT:
        return fields
    if kind == DIAGNOSIS:
        return [f"code:{fields[0]}", f"category:{fields[0][:3]}"]
    setting, year, late, sex, stage = fields
    period = [f"period:{year}", f"period:{year}.{1 + late}"] if year else []
    known = sex and stage is not None and "sex" not in ignored and "age" not in ignored
    return [f"setting:{setting}", *period, *([f"person:{sex}{stage}"] if known else [])]


def _plain(value: str | None) -> str:
    return " ".join(normalize("NFC", value).lower().split())[:MAX_LABEL] if value else ""


def _field_features(name: str, value: str | float | None) -> list[str]:
    if value is None:
        return []
    amount = number(value) if isinstance(value, str) else value
    if name == "sex":
        return [f"sex:{str(value).strip().lower()[:1]}"]
    if amount is None:
        return _text_features(name, str(value), True)
    if name in _BANDS:
        if name == "temp" and amount > _FAHRENHEIT_FROM:
            amount = round((amount - 32) / 1.8, 1)
        # Registers hold 0 for a vital sign that nobody took.
        if amount <= 0 and name != "age":
            return []
        band = bisect_right(_BANDS[name], amount)
        return [f"{name}:band {band}", f"{name}:wide {(band + 1) // 3}"]
    if name in _CODED_FIELDS or (amount == int(amount) and abs(amount) <= _SMALL_COUNT):
        return [f"{name}:={amount:.12g}"]
    return _size_features(f"{name}:", amount)


def _size_features(prefix: str, amount: float) -> list[str]:
    """Bands of three widths on a log scale, which need no fitting and suit sodium as well as troponin."""
    if amount == 0 or not math.isfinite(amount):
        return [f"{prefix}0"]
    # The offset keeps round numbers off the edges, where a change of unit could tip them over.
    size, sign = math.log2(abs(amount)) + 0.013, "-" if amount < 0 else ""
    return [f"{prefix}{sign}{steps}x{math.floor(size * steps)}" for steps in (1, 4, 16)]


def _text_features(name: str, text: str, first: bool) -> list[str]:
    plain = _plain(text)
    if not plain:
        return []
    scan = Scan(text)
    kept = list(text)
    for word, status in enumerate(scan.statuses):
        if status in (Status.ABSENT, Status.RULED_OUT):
            start, end = scan.terms.span(word)
            kept[start:end] = " " * (end - start)
    words = stems("".join(kept))
    runs = _UNSPACED.findall(plain)
    pieces = [f"{name}:~{run[n : n + _NGRAM]}" for run in runs for n in range(max(len(run) - _NGRAM + 1, 1))]
    whole = [f"{name}:={plain}", f"{name}:first={plain}"] if first else [f"{name}:={plain}"]
    return whole + [f"{name}:{word}" for word in words if len(words) > 1] + pieces


def _drug_features(code: str, name: str, generic: str, given: str) -> list[str]:
    words = [word for word in dict.fromkeys(stems(f"{name} {generic}")) if word not in _DOSE_WORDS]
    features = [f"drug:{word}" for word in words] + ([f"drug code:{code.lstrip('0')}"] if code else [])
    if given and (generic or name):
        features.append(f"drug given:{generic or name}|{given}")
    return features


def _lab_features(panel: str, item: str, *reported: str) -> list[str]:
    name = (item or panel).rstrip(".")
    if not name:
        return []
    result = read_result(name, *reported)
    features = [f"lab:{name}"]
    if result.interpretation:
        features.append(f"lab:{name}|{result.interpretation}")
    if result.interpretation.startswith("very "):
        features.append(f"lab:{name}|{result.interpretation[5:]}")
    if result.word:
        features.append(f"lab word:{name}|{result.word}")
    # Within its range, a value's exact size says little.
    if result.amount is not None and result.interpretation != "normal":
        features += _size_features(f"lab size:{name}|{result.unit}|", result.amount)
    return features
