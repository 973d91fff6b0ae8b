"""A claim's procedures, drugs and specialty as integers, in which a prefix is a range.

A service is one word: its system, and then its first eleven characters in base 38. Where that does not
spell it, as for a long name or one in another script, negative words follow with its text, seven bytes
each. A model passes over those, since they lie in no prefix's range.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final, Literal, get_args

Kind = Literal["procedure", "drug", "specialty"]
ServiceSystem = Literal[
    "hcpcs", "icd-10-pcs", "icd-9-pcs", "procedure", "ndc", "rxnorm", "atc", "drug", "specialty"
]
"""`hcpcs` includes CPT. `procedure` and `drug` hold plain names, and codes of any other shape."""
SYSTEMS: Final[tuple[ServiceSystem, ...]] = get_args(ServiceSystem)
SYSTEM_SHIFT: Final = 58
"""`word >> SYSTEM_SHIFT` is the position in `SYSTEMS`, or is negative."""
CHARACTERS: Final = 11
_ALPHABET = " 0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
BASE: Final = len(_ALPHABET)

_TEXT_BYTES = 7
_NAMES = ("procedure", "drug")
_SHAPES: dict[Kind, dict[ServiceSystem, re.Pattern[str]]] = {
    "procedure": {
        "hcpcs": re.compile(r"\d{4}[0-9A-Z]|[A-Z]\d{4}", re.ASCII),
        "icd-10-pcs": re.compile(r"(?=.*\d)[0-9A-HJ-NP-Z]{7}", re.ASCII),
        "icd-9-pcs": re.compile(r"\d{3,4}", re.ASCII),
    },
    "drug": {
        "ndc": re.compile(r"\d{11}", re.ASCII),
        "rxnorm": re.compile(r"\d{1,8}", re.ASCII),
        "atc": re.compile(r"[A-Z]\d\d(?:[A-Z](?:[A-Z](?:\d\d)?)?)?", re.ASCII),
    },
    "specialty": {},
}
_HYPHENATED_NDC = re.compile(r"(\d{4,5})-(\d{3,4})-(\d{1,2})", re.ASCII)
_SEPARATORS = re.compile(r"[^0-9A-Z]+")


def system_of(kind: Kind, text: str) -> ServiceSystem:
    """By its shape."""
    code = _as_code(text)
    return next((system for system, shape in _SHAPES[kind].items() if shape.fullmatch(code)), kind)


def kind_of(system: ServiceSystem) -> Kind:
    return next(kind for kind, shapes in _SHAPES.items() if system == kind or system in shapes)


@lru_cache(maxsize=200_000)
def pack_service(kind: Kind, text: str) -> tuple[int, ...]:
    """Its words; none for a blank. Letter case, and the dots and hyphens of a code, make no difference."""
    if not (text := " ".join(text.replace("\0", " ").split())):
        return ()
    system = system_of(kind, text)
    if system != kind:
        return (_pack(system, _as_code(text)),)
    text = _in_usual_case(system, text)
    word = _pack(system, _characters(system, text))
    if _spell(word) == text:
        return (word,)
    encoded = text.encode()
    pieces = (encoded[at : at + _TEXT_BYTES] for at in range(0, len(encoded), _TEXT_BYTES))
    return word, *(~int.from_bytes(piece, "little") for piece in pieces)


@lru_cache(maxsize=50_000)
def distinct_services(
    procedures: tuple[str, ...], drugs: tuple[str, ...], specialty: str | None
) -> tuple[tuple[int, ...], ...]:
    """The words of each, without repeats."""
    packed = [pack_service("procedure", text) for text in procedures]
    packed += [pack_service("drug", text) for text in drugs]
    if specialty:
        packed.append(pack_service("specialty", specialty))
    return tuple(words for words in dict.fromkeys(packed) if words)


def service_range(system: ServiceSystem, prefix: str) -> tuple[int, int]:
    """The services that start with `prefix` are those with `low <= word < high`.

    Only its first eleven characters count, and the empty prefix is the whole system.
    """
    characters = _characters(system, prefix)
    low = _pack(system, characters)
    return low, low + BASE ** (CHARACTERS - len(characters))


def split_services(words: Iterable[int]) -> list[tuple[int, ...]]:
    """The words of each service."""
    services: list[tuple[int, ...]] = []
    for word in words:
        services.append((word,) if word >= 0 else (*services.pop(), word))
    return services


def unpack_services(words: Iterable[int]) -> Iterator[tuple[ServiceSystem, str]]:
    """The system and text of each: codes in upper case without marks, and names in lower case."""
    for first, *rest in split_services(words):
        text = b"".join((~word).to_bytes(_TEXT_BYTES, "little") for word in rest).rstrip(b"\0").decode()
        yield SYSTEMS[first >> SYSTEM_SHIFT], text or _spell(first)


def _as_code(text: str) -> str:
    if parts := _HYPHENATED_NDC.fullmatch(text := text.strip()):
        return parts[1].zfill(5) + parts[2].zfill(4) + parts[3].zfill(2)
    return text.upper().replace(".", "").replace("-", "")


def _characters(system: ServiceSystem, text: str) -> str:
    if system not in _SHAPES:
        return _SEPARATORS.sub("", _as_code(text))[:CHARACTERS]
    if any(letter.isalpha() and not letter.isascii() for letter in text):
        # The alphabet cannot spell it, and two such names must still differ.
        return f"_{zlib.crc32(text.lower().encode()):08X}"
    return _SEPARATORS.sub("_", text.upper()).strip("_")[:CHARACTERS]


def _in_usual_case(system: ServiceSystem, text: str) -> str:
    return text.lower() if system in _NAMES else text.upper()


def _pack(system: ServiceSystem, characters: str) -> int:
    number = 0
    for character in characters.ljust(CHARACTERS):
        number = number * BASE + _ALPHABET.index(character)
    return SYSTEMS.index(system) << SYSTEM_SHIFT | number


def _spell(word: int) -> str:
    number = word % (1 << SYSTEM_SHIFT)
    text = "".join(_ALPHABET[number // BASE**place % BASE] for place in reversed(range(CHARACTERS)))
    return _in_usual_case(SYSTEMS[word >> SYSTEM_SHIFT], text.rstrip())
