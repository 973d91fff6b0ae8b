"""Brings together the rows that share a key, however large the table, in bounded memory."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import IO

import polars as pl

from core.errors import UserError

MOST_ROWS = 100_000
MOST_BYTES = 32_000_000
_PARTS = 32
_MOST_SPLITS = 4


def regroup(chunks: Iterable[pl.DataFrame], key: str, splits: int = 0) -> Iterator[pl.DataFrame]:
    """Frames that each hold all the rows of their keys, in the order given. Yields only once all is read.

    What does not fit goes to unnamed temporary files, which vanish even if the process is killed.
    """
    chunks = iter(chunks)
    held, whole = _take(chunks)
    if whole:
        yield from held
        return
    if splits == _MOST_SPLITS:
        raise UserError(
            f"one {key} has over {MOST_ROWS:,} rows or {MOST_BYTES:,} bytes; is it the right column?"
        )
    with ExitStack() as stack:
        parts = [_Part(stack.enter_context(tempfile.TemporaryFile())) for _ in range(_PARTS)]
        for chunk in chain(held, chunks):
            # Rows with no key are refused one by one, so they can go anywhere.
            place = pl.when(pl.col(key).is_null()).then(pl.int_range(pl.len(), dtype=pl.UInt64))
            spread = chunk.with_columns(place.otherwise(pl.col(key).hash(splits)).alias("#part") % _PARTS)
            for (number,), rows in spread.partition_by("#part", as_dict=True, include_key=False).items():
                parts[number].append(rows)
        del held
        for part in parts:
            yield from regroup(part.read(), key, splits + 1)


def _take(chunks: Iterator[pl.DataFrame]) -> tuple[list[pl.DataFrame], bool]:
    """As many as fit, as one frame at most, and whether that was all of them."""
    held: list[pl.DataFrame] = []
    rows = size = 0.0
    for chunk in chunks:
        held.append(chunk)
        rows, size = rows + len(chunk), size + chunk.estimated_size()
        if rows > MOST_ROWS or size > MOST_BYTES:
            return held, False
    return [pl.concat(held, rechunk=True)] if rows else [], True


class _Part:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[int] = []

    def append(self, rows: pl.DataFrame) -> None:
        packed = io.BytesIO()
        rows.write_ipc_stream(packed, compression="lz4")
        try:
            self._sizes.append(self._file.write(packed.getbuffer()))
            self._file.flush()
        except OSError as error:
            raise UserError(
                f"rows could not be set aside ({error.strerror}); check the space in TMPDIR"
            ) from None

    def read(self) -> Iterator[pl.DataFrame]:
        self._file.seek(0)
        for size in self._sizes:
            yield pl.read_ipc_stream(self._file.read(size))
