"""CSV and its kin, in chunks, with each row's number and width known."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import polars as pl

from core.errors import UserError
from core.feeds.cells import ROW
from core.feeds.headers import column_names, find_header, find_separator, first_rows
from core.feeds.records import ReadOptions, Refused
from streams.feeds.opening import HEAD_BYTES, MAX_LINE_CHARACTERS, open_text, read_line

_CHUNK_CHARACTERS = 2_000_000
_CHUNK_CELLS = 2_000_000
# Stands between cells once their quotes are undone. No text holds it, which `_blocks` checks.
_BETWEEN_CELLS = "\0"

csv.field_size_limit(MAX_LINE_CHARACTERS)


class DelimitedTable:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._options = path, options
        with open_text(path, options) as stream:
            head = stream.read(HEAD_BYTES)
        _require_text(head)
        self._separator = find_separator(head)
        rows = first_rows(head, self._separator)
        place = find_header(rows)
        self._header_row = place + 1
        self.columns = column_names(rows[place])

    def chunks(self, wanted: Collection[str], refuse: Callable[[Refused], None]) -> Iterator[pl.DataFrame]:
        width = len(self.columns)
        cells, count = pl.col("cells"), pl.col("cells").list.len()
        picks = [
            cells.list.get(place, null_on_oob=True).alias(name)
            for place, name in enumerate(self.columns)
            if name in wanted
        ]
        for block, unterminated in self._blocks():
            rows = block.filter(pl.col(ROW) > self._header_row)
            wide = rows.filter(count > width)
            wide = wide.filter(cells.list.slice(width).list.join("").str.strip_chars() != "")
            faults = dict.fromkeys(wide[ROW], "more cells than the header has; is a separator unquoted?")
            # Some programs leave out trailing empty cells, so a short row alone proves nothing.
            short = rows.filter((count < width) & (count > 1) & unterminated)[ROW]
            if len(short) == 1 and short[0] == rows[ROW][-1]:
                faults[short[0]] = "the file ends in the middle of this row"
            for number, reason in faults.items():
                refuse(Refused(f"row {number}", reason))
            if faults:
                rows = rows.filter(~pl.col(ROW).is_in(list(faults)))
            for part in rows.iter_slices(_CHUNK_CELLS // max(len(picks), 1)):
                yield part.select(*picks, ROW)

    def _blocks(self) -> Iterator[tuple[pl.DataFrame, bool]]:
        """Rows as lists of cells, and whether the last one lacks its line end."""
        first = 1
        with open_text(self._path, self._options) as stream:
            while text := stream.read(_CHUNK_CHARACTERS):
                text += read_line(stream)
                _require_text(text)
                if '"' in text:
                    lines, separator = self._unquote(text, stream, first), _BETWEEN_CELLS
                else:
                    lines, separator = text.removesuffix("\n").split("\n"), self._separator
                cells = pl.Series("cells", lines, pl.String).str.split(separator)
                numbers = pl.int_range(first, first + len(lines), eager=True).alias(ROW)
                yield pl.DataFrame([cells, numbers]), not text.endswith("\n")
                first += len(lines)

    def _unquote(self, text: str, rest: TextIO, first: int) -> list[str]:
        """Reads on into `rest` only to finish a quoted cell that `text` leaves open."""
        lines = io.StringIO(text).readlines()
        source = chain(lines, iter(lambda: read_line(rest), ""))
        reader = csv.reader(source, delimiter=self._separator, skipinitialspace=True, strict=True)
        rows = []
        try:
            for row in reader:
                rows.append(_BETWEEN_CELLS.join(row))
                if reader.line_num >= len(lines):
                    break
        except csv.Error:
            raise UserError(f"row {first + len(rows)}: a quoted cell is not closed properly") from None
        return rows


def _require_text(text: str) -> None:
    if _BETWEEN_CELLS in text:
        raise UserError("the file is not plain text; if it is UTF-16, pass --encoding utf-16")
