"""A table of notes: a row for each note, or for each of its numbered lines."""

from collections.abc import Iterator

import polars as pl

from core.events import Note
from core.feeds.cells import ROW
from core.feeds.event_lines import derived_note_id
from core.feeds.records import Accepted, ReadOptions, Skipped, accept
from core.feeds.tables.chunk import FAULT, FILE, Chunk, Found, Taken, add_fault, refusals
from core.feeds.tables.events import version_of
from core.feeds.tables.words import STATUSES


def read_note_rows(chunk: Chunk) -> pl.DataFrame:
    text, patient_id, note_id = chunk.text("text"), chunk.id("patient_id"), chunk.id("note_id")
    if chunk.layout.has("note_id"):
        chunk.refuse(note_id.is_null(), "note_id: empty")
    else:
        derived = map(derived_note_id, patient_id.to_list(), text.fill_null("").to_list())
        note_id = pl.Series(list(derived), dtype=pl.String)
    return chunk.rows(
        note_id=note_id,
        patient_id=patient_id,
        text=text,
        line=chunk.whole_number("line"),
        version=chunk.whole_number("version"),
        stamp=chunk.date("stamp"),
        status=chunk.known_word("status", STATUSES),
    )


def assemble_notes(rows: pl.DataFrame, options: ReadOptions) -> Iterator[Found]:
    """Takes all the rows of some notes. Unnumbered rows with one id are versions, and the last wins."""
    shared = pl.col("patient_id").drop_nulls().n_unique().over("note_id") > 1
    tainted = pl.col("line").is_not_null().any() & pl.col(FAULT).is_not_null().any()
    rows = rows.with_columns(add_fault(shared, "note_id: the same for different patients"))
    rows = rows.with_columns(add_fault(tainted.over("note_id"), "another row of the same note was refused"))
    yield from refusals(rows)
    amended = (pl.col("status") == "replacement").fill_null(False).cast(pl.Int64)
    void = (pl.col("status") == "void").fill_null(False)
    rank = pl.when(void).then(2).otherwise(amended)
    notes = (
        rows.filter(pl.col(FAULT).is_null())
        .group_by(
            FILE,
            "note_id",
            "version",
            pl.when(pl.col("line").is_null()).then(ROW).alias("alone"),
            maintain_order=True,
        )
        .agg(
            pl.col(ROW, "patient_id").first(),
            pl.col("text").fill_null("").sort_by("line").str.join("\n"),
            derived=version_of(rank, pl.col("stamp"), pl.lit(0)).max(),
            void=void.any(),
            rows=pl.len(),
        )
        .select(FILE, ROW, "rows", "note_id", "patient_id", "text", pl.coalesce("version", "derived"), "void")
    )
    for file, row, count, note_id, patient_id, text, version, is_void in notes.iter_rows():
        if not is_void and not text.strip():
            yield file, Skipped(f"row {row}", "notes with no text", count)
            continue
        status = "void" if is_void else "active"
        record = accept(
            f"row {row}",
            Note,
            note_id=note_id,
            patient_id=patient_id,
            text=text,
            version=version,
            status=status,
        )
        yield file, record
        if isinstance(record, Accepted) and count > 1:
            yield file, Taken(count - 1)
