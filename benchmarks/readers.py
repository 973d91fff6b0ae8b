"""Tables into message bytes, beside scripts that are written for one clean layout and check nothing.

`python -m benchmarks.readers ROWS [INPUT...]` reads each kind of file once, and prints time and peak memory.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import ROOT, Row, peer_python, side_by_side
from core.icd.codes import cm_codes_under

ROWS = 200_000
PEERS = ["duckdb", "pandas", "pyarrow", "orjson"]

_TIMED = """
import json, sys, time
{imports}
start, count, sample = time.process_time(), 0, []
def emit(values):
    global count
    count += len(values)
    sample.extend(values if len(sys.argv) > 2 else ())
{work}
seconds = time.process_time() - start
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0]
fields = "patient_id", "claim_id", "service_date", "system", "codes", "paid"
claims = sorted(str([*map(json.loads(value).get, fields)]) for value in sample)
print(count, seconds, int(peak) / 1024, hash(tuple(claims)))
"""
_OURS = (
    "from pathlib import Path\nfrom streams.feeds.reading import ReadOptions, Totals, read_messages",
    """
totals = Totals()
for chunk in read_messages([Path(sys.argv[1])], ReadOptions(), totals):
    emit(chunk.values)
totals.summary()
assert not totals.refused
""",
)
_DUCKDB = (
    "import duckdb",
    """
duckdb.sql("set threads = 1; set enable_progress_bar = false")
query = duckdb.execute('''
    select encode(patient_id), encode(to_json({type: 'claim', patient_id: patient_id, claim_id: claim_id,
        service_date: max(service_date::date), system: 'icd-10-cm', setting: first(setting),
        codes: string_split(replace(first(codes), '.', ''), ' '), paid: round(sum(paid_amount::double), 2)}))
    from read_csv(?, all_varchar = true) group by patient_id, claim_id''', [sys.argv[1]])
while rows := query.fetchmany(5000):
    emit([value for _, value in rows])
""",
)
_PANDAS = (
    "import pandas, pyarrow\npyarrow.set_cpu_count(1)",
    """
rows = pandas.read_csv(sys.argv[1], dtype=str)
rows["paid"] = rows.paid_amount.astype(float)
rows["service_date"] = pandas.to_datetime(rows.service_date)
claims = rows.groupby(["patient_id", "claim_id"], sort=False, as_index=False).agg(
    {"service_date": "max", "setting": "first", "codes": "first", "paid": "sum"})
claims["codes"] = claims.codes.str.replace(".", "").str.split()
claims["service_date"] = claims.service_date.dt.strftime("%Y-%m-%d")
claims = claims.assign(type="claim", system="icd-10-cm", paid=claims.paid.round(2))
keys = [key.encode() for key in claims.patient_id]
emit(claims.to_json(orient="records", lines=True).encode().splitlines())
""",
)


def _rows(count: int, lines: int = 1) -> pl.DataFrame:
    """Four of 3,000 codes a claim. A patient's claims, and a claim's lines, are spread over the file."""
    draw = np.random.default_rng(0)
    claims = count // lines
    known = pl.Series(cm_codes_under("")[::30][:3_000])
    first = draw.integers(0, len(known) - 3, claims)
    frame = pl.DataFrame(
        {
            "claim_id": "C" + pl.Series(np.arange(claims)).cast(pl.String).str.zfill(10),
            "patient_id": "P" + pl.Series(draw.integers(0, claims // 20 + 1, claims)).cast(pl.String),
            "service_date": pl.Series(draw.integers(19_000, 20_000, claims)).cast(pl.Date),
            "setting": pl.Series(["office", "outpatient", "inpatient"]).gather(draw.integers(0, 3, claims)),
            "code_system": "ICD10CM",
            **{f"diagnosis_code_{n + 1}": known.gather(first + n) for n in range(4)},
        }
    )
    rows = pl.concat(frame.with_columns(claim_line_number=line + 1) for line in range(lines))
    paid = pl.Series(draw.integers(0, 90_000, len(rows)) / 100).round(2)
    return rows.with_columns(paid_amount=paid).sample(fraction=1, shuffle=True, seed=0)


def _plain(count: int) -> pl.DataFrame:
    codes = pl.concat_str("^diagnosis_code_.*$", separator=" ")
    return _rows(count).select(pl.exclude("^diagnosis_code_.*$", "claim_line_number"), codes=codes)


def _wide(count: int) -> pl.DataFrame:
    """As Tuva's medical_claim: 148 columns, most of them empty, and two lines a claim."""
    rows = _rows(count, lines=2).rename({"service_date": "claim_end_date", "patient_id": "person_id"})
    empty = [f"diagnosis_code_{n}" for n in range(5, 26)] + [f"procedure_date_{n}" for n in range(100)]
    filled = {"claim_type": "institutional", "bill_type_code": "131", "charge_amount": "900.00"}
    filled |= {"file_date": "2025-01-01", **{f"other_{n}": "1467498014" for n in range(12)}}
    return rows.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in empty),
        *(pl.lit(text).alias(name) for name, text in filled.items()),
    )


def _events(count: int) -> pl.DataFrame:
    claims = _plain(count).rename({"paid_amount": "paid", "code_system": "system"})
    return claims.with_columns(
        pl.col("codes").str.split(" "), type=pl.lit("claim"), system=pl.lit("icd-10-cm")
    )


def _members(count: int) -> pl.DataFrame:
    days = {"birth_date": pl.col("service_date") - pl.duration(days=15_000), "obs_start": "service_date"}
    return _rows(count).select(patient_id="claim_id", sex=pl.lit("F"), **days)


def _notes(count: int) -> pl.DataFrame:
    text = pl.lit("HPI: cough for three days, no fever.\nPLAN: rest and fluids. " * 8)
    return _rows(count).select("patient_id", note_id="claim_id", text=text)


def _visits(count: int) -> pl.DataFrame:
    rows = _rows(count).rename({"claim_id": "txn", "claim_line_number": "age"})
    return rows.drop("paid_amount").with_columns(drug_name=pl.lit("Metformin 500 mg"))


INPUTS: dict[str, Callable[[int, Path], object]] = {
    "claims.csv": lambda count, path: _plain(count).write_csv(path),
    "quoted.csv": lambda count, path: _plain(count).write_csv(path, quote_style="always"),
    "no-ids.csv": lambda count, path: _plain(count).drop("claim_id").write_csv(path),
    "european.csv": lambda count, path: _plain(count).write_csv(
        path, separator=";", decimal_comma=True, date_format="%d.%m.%Y"
    ),
    "wide.csv": lambda count, path: _wide(count).write_csv(path),
    "claims.parquet": lambda count, path: _plain(count).write_parquet(path),
    "claims.xlsx": lambda count, path: _plain(count).write_excel(path),
    "claims.jsonl": lambda count, path: _events(count).write_ndjson(path),
    "members.csv": lambda count, path: _members(count).write_csv(path),
    "visits.csv": lambda count, path: _visits(count).write_csv(path),
    "notes.csv": lambda count, path: _notes(count).write_csv(path),
}


def _measure(python: Path | str, script: tuple[str, str], *arguments: Path | str) -> list[str]:
    """Messages, CPU seconds, peak megabytes and, given a second argument, a digest of the claims."""
    code = _TIMED.format(imports=script[0], work=script[1])
    environment = os.environ | {"POLARS_MAX_THREADS": "1", "PYTHONHASHSEED": "0"}
    return subprocess.check_output(
        [python, "-c", code, *arguments], cwd=ROOT, env=environment, text=True
    ).split()


def run() -> list[Row]:
    peer = peer_python("readers", PEERS)
    contenders = {"ours": (sys.executable, _OURS), "DuckDB": (peer, _DUCKDB), "pandas": (peer, _PANDAS)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "claims.csv")
        INPUTS[path.name](ROWS, path)
        digests = {_measure(*contender, path, "check")[3] for contender in contenders.values()}
        assert len(digests) == 1, "the contenders' claims differ"

        def cost(python: Path | str, script: tuple[str, str]) -> float:
            return float(_measure(python, script, path)[1]) / ROWS * 1e6

        costs = side_by_side({name: partial(cost, *contender) for name, contender in contenders.items()})
    work, unit = f"A CSV of {ROWS:,} claims into messages", "CPU µs a row"
    rows = [Row(work, "100,000 rows a second", unit, costs["ours"], [10.0], goal=1)]
    note = "the peer checks nothing, keeps no totals and holds the whole file"
    return rows + [
        Row(work, name, unit, costs["ours"], costs[name], 2, note) for name in ("DuckDB", "pandas")
    ]


def main(count: int, names: list[str]) -> None:
    for name in names or INPUTS:
        with tempfile.TemporaryDirectory() as folder:
            INPUTS[name](count, Path(folder, name))
            messages, seconds, megabytes, _ = _measure(sys.executable, _OURS, Path(folder, name))
        rate = count / float(seconds)
        print(
            f"{name}: {int(messages):,} events, {rate:,.0f} rows a CPU second, {float(megabytes):.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
