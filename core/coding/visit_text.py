"""All of a visit's notes and reports, read once each and taken together."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, lru_cache

import msgspec

from core.coding.chart import Document
from core.coding.guidelines import Finding, Findings, apply_guidelines
from core.coding.stemming import stems
from core.coding.text.context import Scan
from core.coding.text.detail import CodeTree
from core.coding.text.leads import Lead, LeadFinder
from core.coding.text.lexicon import data_files
from core.coding.text.mention import Mention
from core.coding.text.names import unpack_names
from core.coding.text.reader import Matcher, Reader
from core.coding.text.status import Status
from core.coding.visit_record import VisitRecord
from core.contracts.suggestions import Quote
from core.icd.catalogue import Catalogue, published
from core.icd.codes import CM

READING_FORMAT = 3
"""Raise it when a change to the code alters what a text reads as, so that stored readings are made again."""
_stems_of_word = lru_cache(100_000)(stems)


class Reading(msgspec.Struct, array_like=True, gc=False):
    """`words` has the stem of each word that is stated as present, with its first start and spelling."""

    mentions: list[Mention]
    words: dict[str, tuple[int, str]]


_READING = msgspec.msgpack.Decoder(Reading)


class VisitText(msgspec.Struct, array_like=True, dict=True):
    """`features` has a space between each two. `places` says where each word among them first is, and
    each word of a lead."""

    findings: Findings
    features: str
    places: bytes
    leads: dict[str, Lead]

    @cached_property
    def _places(self) -> dict[str, tuple[str, str | None, int, str]]:
        return msgspec.msgpack.decode(self.places)  # type: ignore[no-any-return]

    def quotes(self, feature: str) -> list[Quote]:
        """Where the text has one of its `features`."""
        family, _, name = feature.partition(":")
        if family in ("named", "phrase"):
            return self.findings.coded[name.partition(":")[0]].quotes[:1]
        source, note_id, start, text = self._places[feature]
        return [Quote(text, note_id, source, start, start + len(text))]


_VISIT_TEXT = msgspec.msgpack.Decoder(VisitText | None)


def phrase_feature(found: Finding) -> str:
    """The code with the words that named it: a site may code "pallor", and not "pale"."""
    return f"phrase:{found.code}:{'_'.join(found.quotes[0].text.lower().split())}"


@cache
def _lexicon_digest() -> bytes:
    files = (content for pattern in ("*.*", "names/*") for content in data_files(pattern).values())
    return hashlib.sha256(b"".join(files)).digest()


class TextCoder:
    """`trees`, `names` and `features` are a model's; with no `features`, every word is kept, to train on.

    The names of codes are indexed when they are first needed.
    """

    def __init__(
        self, catalogue: Catalogue, trees: bytes, names: bytes | None, features: Sequence[str] | None
    ) -> None:
        self._catalogue = catalogue if catalogue.dated else published(CM)
        self._trees, self._names = trees, names
        self._known = None if features is None else frozenset(features)
        self._keeps_words = features is None or bool(features)
        self._features_tag = hashlib.sha256(msgspec.msgpack.encode(features)).hexdigest()[:16]

    @cached_property
    def _reader(self) -> Reader:
        return Reader(Matcher(self._catalogue, unpack_names(self._names) if self._names else ()), self._trees)

    @cached_property
    def _leads(self) -> LeadFinder:
        return LeadFinder(self._reader.matcher.index, self.tree)

    @cached_property
    def _tag(self) -> str:
        """Names all that a reading depends on, so that a retrained model can use the stored ones."""
        parts = (READING_FORMAT, _lexicon_digest(), self._trees, self._names, self._keeps_words)
        return hashlib.sha256(msgspec.msgpack.encode((*parts, self._catalogue.releases))).hexdigest()[:16]

    @property
    def tree(self) -> CodeTree:
        return self._reader.matcher.tree

    def read(self, document: Document) -> bytes:
        mentions, scan = self._reader.read(document.text, document.sections)
        words: dict[str, tuple[int, str]] = {}
        for stem, start, word in _stated_words(document.text, scan) if self._keeps_words else ():
            words.setdefault(stem, (start, word))
        return msgspec.msgpack.encode(Reading(mentions, words))

    def of(self, visit: VisitRecord, ignored: Collection[str], system: str) -> VisitText | None:
        """None if the visit has no text that may be read. It is stored, so a new result costs no reading."""
        skipped = [kind in ignored for kind in ("report", "notes")]
        tag = f"{self._tag} {self._features_tag} {visit.setting} {visit.sex} {system} {skipped}"
        summary = visit.summary(tag, lambda: msgspec.msgpack.encode(self._summarise(visit, skipped, system)))
        return _VISIT_TEXT.decode(summary) if summary else None

    def _summarise(self, visit: VisitRecord, skipped: list[bool], system: str) -> VisitText | None:
        readings = [
            (source, _READING.decode(reading))
            for source, reading in visit.readings(self._tag, self.read)
            if not skipped[source.note_id is not None]
        ]
        if not readings:
            return None
        mentions = ((source, mention) for source, reading in readings for mention in reading.mentions)
        findings = apply_guidelines(mentions, self.tree, visit.setting == "ipd", visit.sex, system == CM)
        firsts = {
            stem: (source, place)
            for source, reading in readings[::-1]
            for stem, place in reading.words.items()
        }
        words = {f"word:{stem}": firsts[stem] for stem in sorted(firsts)}
        named = sorted(f"named:{code}" for code, found in findings.coded.items() if found.is_documented)
        phrases = sorted(map(phrase_feature, findings.coded.values())) if self._keeps_words else []
        known = self._known
        features = [each for each in (*named, *phrases, *words) if known is None or each in known]
        leads = self._leads.find({key: word for key, (_, (_, word)) in words.items()}) if known else {}
        of_leads = {key for lead in leads.values() for key in lead.keys}
        places = {
            feature: (source.id, source.note_id, *place)
            for feature, (source, place) in words.items()
            if known and (feature in known or feature in of_leads)
        }
        return VisitText(findings, " ".join(features), msgspec.msgpack.encode(places), leads)


def _stated_words(text: str, scan: Scan) -> Iterator[tuple[str, int, str]]:
    for word, status in enumerate(scan.statuses):
        if status <= Status.HISTORY:
            start, end = scan.terms.span(word)
            for stem in _stems_of_word(text[start:end]):
                yield stem, start, text[start:end]
