"""A labelled note laid out again as other writers would, so that one model serves every form."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random

from core.notes.labelled import LabelledNote, Passage
from core.notes.labels import Label

Part = tuple[str, str, Label | None]
"""A header with what follows it, a body, and their label."""

_AFTER_HEADER = (": ", ": ", ":\n", ":\n\n", "\n", "\n\n", " - ", " ")
_LONGEST_RUN = 8


def _parts(note: LabelledNote) -> list[Part]:
    text = note.text
    return [(text[p.start : p.body], text[p.body : p.end], p.label) for p in note.passages]


def _assemble(parts: Iterable[Part], between: str) -> LabelledNote:
    texts, passages, at = [], [], 0
    for header, body, label in parts:
        if text := header + body:
            texts.append(text)
            passages.append(Passage(at, at + len(header), at + len(text), label))
            at += len(text) + len(between)
    return LabelledNote(between.join(texts), passages)


def _flat(parts: Iterable[Part]) -> LabelledNote:
    return _assemble((("", " ".join(body.split()), label) for _, body, label in parts), " ")


def flatten(note: LabelledNote) -> LabelledNote:
    """The note with no headers and no line breaks."""
    flat = note.flat or _flat(_parts(note))
    return replace(flat, source=note.source, kind=note.kind)


def string_together(examples: Sequence[LabelledNote], random: Random) -> list[LabelledNote]:
    """Make notes of loose examples: short runs of one label, in any order, since their own is unknown."""
    by_label: defaultdict[Label | None, list[str]] = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        by_label[example.passages[0].label].append(example.text)
    runs: list[Part] = []
    for label, texts in by_label.items():
        while texts:
            run = [texts.pop() for _ in range(min(len(texts), random.randint(1, _LONGEST_RUN)))]
            runs.append(("", "\n".join(run), label))
    random.shuffle(runs)
    notes = []
    while runs:
        notes.append(_assemble([runs.pop() for _ in range(min(len(runs), random.randint(1, 6)))], "\n"))
    return notes


class Layouts:
    """Draws layouts at random. `headers` are those that the model will know."""

    def __init__(self, headers: Mapping[str, Label], random: Random) -> None:
        self._random = random
        self._headers: defaultdict[Label | None, list[str]] = defaultdict(list)
        for header, label in headers.items():
            self._headers[label].append(header)
        self._labels = list(self._headers)

    def __call__(self, note: LabelledNote) -> LabelledNote:
        draw = self._random.random()
        if draw < 0.2:
            return note
        parts = self._excerpt(_parts(note))
        if draw < 0.75:
            return _flat(parts)
        headed_share = self._random.choice((0, 0.5, 1, 1, 1))
        after = self._random.choice(_AFTER_HEADER)
        case = self._random.choice((str.upper, str.title, str.capitalize, str.lower))
        wrapped = self._random.random() < 0.1
        restyled = []
        for header, body, label in parts:
            header = header.strip().rstrip(":")
            if self._random.random() >= headed_share:
                header = ""
            elif self._labels and self._random.random() < 0.3:
                header, body, label = self._rehead(body, label)
            if wrapped:
                body = "\n".join(textwrap.fill(line, 80) for line in body.splitlines())
            restyled.append((header and case(header) + after, body.strip(), label))
        return _assemble(restyled, self._random.choice(("\n", "\n\n")))

    def _excerpt(self, parts: list[Part]) -> list[Part]:
        """Sometimes leave sections out, so that their order is a hint and never a rule."""
        if self._random.random() < 0.7:
            return parts
        return [part for part in parts if self._random.random() < 0.7] or parts

    def _rehead(self, body: str, label: Label | None) -> Part:
        """Another header for the section, or another section's: text belongs where its writer put it."""
        if label not in self._headers or self._random.random() < 0.4:
            label = self._random.choice(self._labels)
            body = body if self._random.random() < 0.8 else ""
        return self._random.choice(self._headers[label]), body, label
