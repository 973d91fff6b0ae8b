"""The file that lists refused records."""

import csv
import os
from pathlib import Path
from typing import Self, TextIO

from core.errors import UserError
from core.feeds.records import Refused
from core.sheets import sheet_text
from streams.feeds.opening import printable

_HEADER = "file,position,reason,excerpt"
_EXCERPT_CHARACTERS = 500


def is_rejects_file(head: str) -> bool:
    return head.startswith(_HEADER)


class Rejects:
    """Pass `write` to `Totals`. The file is made at the first refusal, for its owner alone, and added to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: TextIO | None = None
        if path.is_file() and path.stat().st_size:
            with path.open(errors="replace") as existing:
                if not is_rejects_file(existing.read(len(_HEADER))):
                    raise UserError(f"{printable(str(path))} exists and is no rejects file; name another")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._file:
            self._file.close()

    def write(self, file: str, refused: Refused) -> None:
        if self._file is None:
            self._file = self._open()
        cells = (file, refused.position, refused.reason, refused.excerpt[:_EXCERPT_CHARACTERS])
        writer = csv.writer(self._file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(sheet_text(printable(cell)) for cell in cells)

    def _open(self) -> TextIO:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
        file = os.fdopen(descriptor, "a", buffering=1, encoding="utf-8")
        if self.path.is_file():
            os.fchmod(descriptor, 0o600)
        if not os.fstat(descriptor).st_size:
            file.write(_HEADER + "\n")
        return file
