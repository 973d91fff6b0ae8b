"""The diagnoses of a table's rows, wherever they stand: in one cell, in several, or a row each."""

from collections.abc import Generator
from typing import get_args

import polars as pl

from core.contracts.fields import System
from core.feeds.cells import NULL_SPELLINGS
from core.feeds.records import Remark
from core.feeds.stated_codes import ICD10_FROM, MIXED_REVISIONS, UNREAD_SYSTEMS, Label, read_code
from core.feeds.tables.chunk import Chunk
from core.feeds.tables.results import FILE, RowResult, remarks
from core.feeds.tables.services import SERVICE_FIELDS, service_fields
from core.feeds.tables.words import CODE_LABELS

# A word with a digit in it, so that titles and NULL are passed over. QA0 is a category.
_CODE = r"\b(?:[A-Za-z]{0,2}\d[0-9A-Za-z.]+|(?i:QA)\d\b)"
_NULL_WORD = "|".join(map(pl.escape_regex, sorted(NULL_SPELLINGS, key=len, reverse=True))) + r"|\W"
_MAX_BYTES = 20_000
_LATE_IN_ERA = (False, True, None)
_ERAS = len(_LATE_IN_ERA)
_LABELS: tuple[Label, ...] = get_args(Label)
_CONTEXTS = _ERAS * len(_LABELS)


def stated_codes(chunk: Chunk, days: pl.Series) -> dict[str, pl.Series]:
    """`codes`, all of a row's as one text, and the `label` that it gives their system."""
    layout, text = chunk.layout, chunk.joined("codes")
    endless = (text.str.len_bytes() > _MAX_BYTES).fill_null(False)
    if endless.any():
        chunk.refuse(endless, f"codes: over {_MAX_BYTES:,} bytes")
        text = text.set(endless, None)
    words = text.filter(~text.str.contains(r"[0-9]")).str.replace_all(_NULL_WORD, "").str.strip_chars()
    chunk.remark(words != "", "rows with words and no code in their columns of diagnoses")
    labels = chunk.known_word("system", CODE_LABELS)
    if (services := labels.is_in(list(SERVICE_FIELDS)).fill_null(False)).any():
        text = text.set(service_fields(chunk).is_not_null(), None)
        reason = "rows whose diagnoses are labelled with a procedure system, read by their shape"
        chunk.remark(services & text.is_not_null(), reason)
        labels = labels.set(services, None)
    if (named := _label_in_names(layout.columns_of("codes"))) and not chunk.options.system:
        labels = labels.set(labels.is_null() & days.is_null(), named)
    return {"codes": text, "label": labels.fill_null("unstated").cast(pl.Enum(_LABELS))}


def _label_in_names(columns: list[str]) -> Label | None:
    """Old tables keep `icd9` in their names after the change to ICD-10, so a date is better evidence."""
    if not columns:
        return None
    if all("icd9" in name.replace("_", "") for name in columns):
        return "icd-9"
    return "icd-10" if all("icd10" in name.replace("_", "") for name in columns) else None


def gather_codes(
    rows: pl.DataFrame, key: str, default: System | None, *, of_claims: bool
) -> Generator[RowResult, None, pl.DataFrame]:
    """Returns each `key` that has codes, with its `system` and distinct `codes` in the rows' order.

    Only claims keep the codes of other systems, as in `settle_claim_codes`.
    """
    late = (pl.col("service_date") >= ICD10_FROM).cast(pl.Int64).fill_null(_ERAS - 1)
    context = pl.col("label").to_physical().cast(pl.Int64) * _ERAS + late
    texts = pl.col("codes").str.extract_all(_CODE).alias("text")
    stated = rows.select(key, FILE, texts, context=context).explode("text").drop_nulls("text")
    # Each distinct spelling is read once. From there on codes are numbers, which are cheap to compare.
    text_number = pl.col("text").cast(pl.Categorical).to_physical().cast(pl.Int64)
    stated = stated.with_columns(spelling=text_number * _CONTEXTS + pl.col("context"))
    spellings = stated.filter(pl.col("spelling").is_first_distinct())
    meanings = pl.DataFrame(
        [_meaning(text, context, default) for text, context in spellings.select("text", "context").rows()],
        dict.fromkeys(["system", "code", "remark"], pl.String),
        orient="row",
    ).with_columns(number=pl.coalesce("code", "remark").rank("dense").cast(pl.Int64))
    place = pl.col("spelling").replace_strict(spellings["spelling"], pl.int_range(len(spellings), eager=True))
    found = stated.select(key, FILE, place=place.cast(pl.Int64))

    def meaning(field: str) -> pl.Expr:
        return pl.lit(meanings[field]).gather(pl.col("place")).alias(field)

    found = found.filter((pl.col(key).cast(pl.Int64) * 2**32 + meaning("number")).is_first_distinct())
    if meanings["remark"].count():
        said = found.select(FILE, meaning("remark")).drop_nulls().group_by(FILE, "remark").len()
        yield from ((file, Remark(reason, times)) for file, reason, times in said.rows())
    found = found.with_columns(meaning("system"), meaning("code")).drop_nulls("code")
    if meanings["system"].is_in(UNREAD_SYSTEMS).any():
        unread = pl.col("system").is_in(UNREAD_SYSTEMS)
        found = found.filter(~unread | (unread.all().over(key) & of_claims))
    if meanings["system"].drop_nulls().n_unique() > 1:
        other = pl.col("system") != pl.col("system").first().over(key)
        yield from remarks(found, other, MIXED_REVISIONS.reason)
        found = found.filter(~other)
    return found.group_by(key).agg(pl.col("system").first(), pl.col("code").alias("codes"))


def _meaning(text: str, context: int, default: System | None) -> tuple[str | None, str | None, str | None]:
    """The system, the code, and what is to be said of them."""
    label, era = divmod(context, _ERAS)
    system, code, remark = read_code(_LABELS[label], text[:40], _LATE_IN_ERA[era], default)
    return system, system and code, remark and remark.reason
