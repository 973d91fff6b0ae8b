"""Original plus reversal is no money and no visit."""

from collections.abc import Generator

import polars as pl

from core.feeds.tables.chunk import Found, remarks

NEGATIVE = pl.col("reversal") | (pl.col("paid") < 0).fill_null(False)
_SIZE = (pl.coalesce("paid", "charged").abs() * 100).round()


def _paired(*alike: str | pl.Expr) -> pl.Expr:
    """Whether a row is one of as many positive as negative rows that are alike, the earliest first."""
    place = pl.int_range(pl.len()).over(*alike, NEGATIVE.alias("sign"))
    return place < pl.min_horizontal(NEGATIVE.sum(), (~NEGATIVE).sum()).over(*alike)


def cancel_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Mark as `cancelled` the lines of a claim that undo each other, or all of them if nothing is left."""
    if not rows.select(NEGATIVE.any()).item():
        return rows.with_columns(cancelled=False)
    size = pl.coalesce("paid", "charged")
    nothing_left = (NEGATIVE.any() & (~NEGATIVE).any() & (size.sum().abs() < 0.005)).over("claim")
    paired = _paired("claim", _SIZE.alias("size"))
    rows = rows.with_columns(cancelled=paired, nothing_left=nothing_left)
    # A reversal whose original came in an earlier file adds nothing to the lines billed in its place.
    rebilled = (pl.col("reversal") & ~pl.col("cancelled")).any().over("claim")
    cancelled = pl.col("cancelled") | pl.col("reversal") | (pl.col("nothing_left") & ~rebilled)
    return rows.with_columns(cancelled=cancelled).drop("nothing_left")


def cancel_claims(claims: pl.DataFrame) -> Generator[Found, None, pl.DataFrame]:
    """Void each reversal that has an id of its own, and with it the claim that it mirrors."""
    if not claims.select(NEGATIVE.any()).item():
        return claims
    live = (pl.col("status") == "active") | pl.col("reversal")
    paired = live & _paired("patient_id", "service_date", "look", _SIZE.alias("size"), live.alias("live"))
    claims = claims.with_columns(paired=paired)
    unmatched = NEGATIVE & live & ~pl.col("paired")
    yield from remarks(
        claims,
        unmatched & pl.col("reversal"),
        "reversals with no original in these files: each voids its own id",
    )
    yield from remarks(
        claims, unmatched & ~pl.col("reversal"), "negative payments that mirror no claim in these files, kept"
    )
    return claims.with_columns(status=pl.when("paired").then(pl.lit("void")).otherwise("status"))
