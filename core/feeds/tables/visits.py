"""A single table of visits: a row for each visit, or for each of its codes, drugs or results."""

from collections.abc import Iterator
from typing import Any

import orjson
import polars as pl

from core.events import Visit
from core.feeds.cells import ROW, parse_numbers
from core.feeds.records import Accepted, ReadOptions, accept
from core.feeds.tables.chunk import FAULT, FILE, Chunk, Found, Taken, add_fault, refusals
from core.feeds.tables.codes import gather_codes, stated_codes
from core.feeds.tables.members import free_fields
from core.feeds.tables.words import SEXES, VISIT_SETTINGS

_ITEMS = {
    "drugs": {"drug": "drug", "drug_name": "drug_name"},
    "labs": {"lab_name": "lab_name", "name": "test", "value": "value", "unit": "unit"},
    "radiology": {"report": "report"},
}
_DAYS_A_YEAR = 365.25
_PRINCIPAL, _SECONDARY = 1, 2


def read_visit_rows(chunk: Chunk) -> pl.DataFrame:
    txn, day = chunk.id("txn"), chunk.date("service_date")
    chunk.refuse(txn.is_null(), "txn: empty")
    setting = chunk.known_word("setting", VISIT_SETTINGS, needed=True)
    if not chunk.options.visit_setting:
        chunk.remark(setting.is_null(), "rows of visits with no setting, read as opd; see --visit-setting")
    lived = ((day - chunk.date("birth_date")).dt.total_days() / _DAYS_A_YEAR).floor()
    stated_age = parse_numbers(chunk.text("age"), chunk.options)
    numbered = len(chunk.layout.columns_of("codes")) > 1
    return chunk.rows(
        txn=txn,
        setting=setting.fill_null(chunk.options.visit_setting or "opd"),
        patient_id=chunk.id("patient_id"),
        service_date=day,
        version=chunk.whole_number("version").fill_null(1),
        sex=chunk.known_word("sex", SEXES).str.to_lowercase(),
        age=stated_age.zip_with(stated_age.is_not_null(), lived),
        registration=free_fields(chunk, "registration"),
        dx_type=chunk.whole_number("dx_type"),
        **stated_codes(chunk),
        **{field: chunk.text(field) for fields in _ITEMS.values() for field in fields.values()},
    ).with_columns(principal_first=numbered)


def assemble_visits(rows: pl.DataFrame, options: ReadOptions) -> Iterator[Found]:
    """Takes all the rows of some visits. A bad row costs only its own items, since parts add up."""
    shared = pl.col("patient_id").drop_nulls().n_unique().over("setting", "txn") > 1
    rows = rows.with_columns(add_fault(shared, "txn: the same for different patients"))
    yield from refusals(rows)
    rows = rows.filter(pl.col(FAULT).is_null()).with_row_index("index")
    rows = rows.with_columns(visit=pl.col("index").first().over(FILE, "setting", "txn", "version"))
    rows = rows.with_columns(pl.col("service_date").max().over("visit"))
    codes = yield from gather_codes(rows, "index", options.system)
    rows = rows.drop("codes").join(codes, on="index", how="left", maintain_order="left")
    visits = rows.group_by("visit", maintain_order=True).agg(
        pl.col(FILE, ROW, "setting", "txn", "version", "service_date", "principal_first").first(),
        pl.col("patient_id", "system", "sex", "age", "registration").first(ignore_nulls=True),
        pl.struct("codes", "dx_type").filter(pl.col("codes").is_not_null()).alias("coded"),
        *(
            pl.struct(pl.col(field).alias(key) for key, field in fields.items())
            .filter(pl.any_horizontal(pl.col(*fields.values()).is_not_null()))
            .alias(name)
            for name, fields in _ITEMS.items()
        ),
        pl.len(),
    )
    for visit in visits.iter_rows(named=True):
        record = accept(f"row {visit[ROW]}", Visit, **_fields(visit))
        yield visit[FILE], record
        if isinstance(record, Accepted) and visit["len"] > 1:
            yield visit[FILE], Taken(visit["len"] - 1)


def _fields(visit: dict[str, Any]) -> dict[str, Any]:
    registration = orjson.loads(visit["registration"] or "{}")
    registration |= {name: visit[name] for name in ("sex", "age") if visit[name] is not None}
    types: dict[str, int] = {}
    for row in visit["coded"]:
        for code in row["codes"]:
            by_place = (_SECONDARY if types else _PRINCIPAL) if visit["principal_first"] else 0
            types.setdefault(code, row["dx_type"] or by_place)
    # A drug stands on each of the rows that list the visit's codes.
    items = {name: list({tuple(item.values()): item for item in visit[name]}.values()) for name in _ITEMS}
    return {
        **{name: visit[name] for name in ("setting", "txn", "patient_id", "version", "system")},
        **items,
        "date": visit["service_date"],
        "registration": registration,
        "diagnoses": [
            {"icd10": code, "dx_type": kind, "version": visit["version"]} for code, kind in types.items()
        ],
    }
