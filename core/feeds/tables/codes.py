"""The diagnoses of a table's rows, wherever they stand: in one cell, in several, or a row each."""

import datetime as dt
from collections import Counter
from collections.abc import Generator

import polars as pl

from core.events import System
from core.feeds.records import Record, Remark
from core.feeds.stated_codes import settle_codes
from core.feeds.tables.chunk import FILE, Chunk, Found, remarks
from core.feeds.tables.words import CODE_LABELS

# A word with a digit in it, so that titles and NULL are passed over.
_CODE = r"\b[A-Za-z]{0,2}\d[0-9A-Za-z.]+"
_ICD10_FROM = dt.date(2015, 10, 1)
_DAY_OF_ERA = {True: _ICD10_FROM, False: _ICD10_FROM - dt.timedelta(1), None: None}


def stated_codes(chunk: Chunk) -> dict[str, pl.Series]:
    """`codes`, all of a row's as one text, and the `label` that it gives their system."""
    columns = chunk.layout.columns_of("codes")
    text = chunk.nothing(pl.String)
    if columns:
        text = chunk.cells.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()
    labels = chunk.known_word("system", CODE_LABELS)
    overridden = (labels == "procedures") & (text != "")
    chunk.remark(overridden, "rows whose diagnoses are labelled with a procedure system, read by their shape")
    return {"codes": text, "label": labels.replace("procedures", None).fill_null("unstated")}


def gather_codes(
    rows: pl.DataFrame, key: str, default: System | None
) -> Generator[Found, None, pl.DataFrame]:
    """Returns each `key` that has codes, with its `system` and distinct `codes` in the rows' order."""
    late = (pl.col("service_date") >= _ICD10_FROM).alias("late")
    stated = (
        rows.select(key, FILE, "label", late, pl.col("codes").str.extract_all(_CODE).alias("text"))
        .explode("text")
        .drop_nulls("text")
    )
    spellings = stated.select("label", "text", "late").unique()
    settled = []
    for label, text, era in spellings.iter_rows():
        said: list[Record] = []
        system, codes = settle_codes([(label, text)], _DAY_OF_ERA[era], default, said)
        reason = said[0].reason if said and isinstance(said[0], Remark) else None
        settled.append((system, next(iter(codes), None), reason))
    meanings = pl.DataFrame(settled, dict.fromkeys(["system", "code", "remark"], pl.String), orient="row")
    found = stated.join(
        spellings.hstack(meanings), on=spellings.columns, nulls_equal=True, maintain_order="left"
    ).unique([key, "code", "remark"], keep="first", maintain_order=True)
    for (file, reason), times in Counter(found.select(FILE, "remark").drop_nulls().iter_rows()).items():
        yield file, Remark(reason, times)
    found = found.drop_nulls("code")
    if found["system"].n_unique() > 1:
        other = pl.col("system") != pl.col("system").first().over(key)
        yield from remarks(
            found, other, "diagnoses left out whose ICD revision is not that of the record's first"
        )
        found = found.filter(~other)
    distinct = found.unique([key, "code"], keep="first", maintain_order=True)
    return distinct.group_by(key).agg(pl.col("system").first(), pl.col("code").alias("codes"))
