"""What a note says of a finding: whether it is so, when, and of whom."""

from enum import IntEnum


class Status(IntEnum):
    """Where two apply, the higher holds. HISTORY ("a history of") may still be so, and PAST is over."""

    PRESENT = 0
    UNCERTAIN = 1
    HISTORY = 2
    PAST = 3
    RESOLVED = 4
    FAMILY = 5
    SCREENED = 6
    CONDITIONAL = 7
    ABSENT = 8
    RULED_OUT = 9
    HEADER = 10
