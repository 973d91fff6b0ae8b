"""A code that a text names."""

import msgspec

from core.coding.text.status import Status

MAX_PLACES = 2
MAX_QUOTE = 150


class Mention(msgspec.Struct, array_like=True, gc=False):
    """A code of the newest ICD-10-CM, or of a model's own list. `places` are start, end and text.

    `stated` means under a header such as "Assessment". `nested` means only inside a longer name.
    """

    code: str
    status: Status
    log_odds: float
    stated: bool
    nested: bool
    whole: bool
    times: int
    places: list[tuple[int, int, str]]
