"""What the coding commands read: whole visits, a hospital's code list and a SNOMED CT release."""

import csv
import mmap
import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.coding.coder import Coder
from core.coding.evaluation.payment import Price, Tariff
from core.coding.examples import Spool
from core.coding.model import CodingModel
from core.coding.snomed import snomed_terms
from core.coding.terms import Term
from core.coding.visit_record import VisitRecord
from core.errors import UserError
from core.events import Erase, Visit, routing_key
from core.feeds.cells import ROW, parse_numbers
from core.feeds.records import ReadOptions
from core.feeds.totals import Totals
from core.icd.catalogue import Catalogue, own_catalogue
from core.model_files import ModelFiles
from streams.feeds.opening import blaming
from streams.feeds.reading import read_events
from streams.feeds.table_files import read_table
from streams.models import ModelFolder
from streams.progress import Progress


def read_visits(paths: Sequence[Path], reading: ReadOptions, progress: Progress) -> Iterator[VisitRecord]:
    """Each visit with its parts added up, less those that are void or whose patient was erased.

    The parts may come in any order and any format, so they are gathered in a temporary database.
    """
    totals, erased = Totals(), set()
    with closing(sqlite3.connect("")) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("CREATE TABLE visits (key PRIMARY KEY, visit)")
        for event in read_events(paths, reading, totals):
            if isinstance(event, Erase):
                erased.add(event.patient_id)
            elif isinstance(event, Visit):
                key = routing_key(event)
                held = database.execute("SELECT visit FROM visits WHERE key = ?", (key,)).fetchone()
                visit = VisitRecord.unpack(held[0]) if held else VisitRecord(key)
                visit.add(event)
                visit.owner = event.patient_id or visit.owner
                database.execute("REPLACE INTO visits VALUES (?, ?)", (key, visit.pack()))
                progress.tick(f"read {totals.events['visit']:,} visits or parts")
        print(totals.summary(), file=sys.stderr)
        if not totals.events["visit"]:
            raise UserError("these files hold no visits: give a folder with tables such as reg, dru and dx")
        for (packed,) in database.execute("SELECT visit FROM visits ORDER BY key"):
            visit = VisitRecord.unpack(packed)
            if not visit.is_void and visit.owner not in erased:
                yield visit


class FileSpool(Spool):
    """In a temporary file that has no name, and goes when the process does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `read`)

    def write(self, piece: NDArray[Any]) -> None:
        self._file.write(piece.tobytes())

    def read(self, dtype: type) -> NDArray[Any]:
        with self._file as file:
            file.flush()
            return np.frombuffer(
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b"", dtype
            )


def find_code_list(paths: Sequence[Path]) -> Path | None:
    """A table named `icd10` among the paths, or directly inside one."""
    files = (file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path]))
    return next((file for file in files if file.name.lower().startswith("icd10.")), None)


def read_code_list(path: Path, reading: ReadOptions, system: str) -> Catalogue:
    table = read_table(path, reading)
    with blaming(path):
        return own_catalogue(table.iter_rows(named=True), table.columns, system)


def find_snomed_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The descriptions and the extended maps of an unpacked RF2 release; its snapshot, if it has one."""

    def find(word: str) -> list[Path]:
        files = [file for file in sorted(folder.rglob("*.txt")) if word.lower() in file.name.lower()]
        files = [
            file for file in files if not any(other in file.name for other in ("Delta", "DescriptionType"))
        ]
        if not files:
            raise UserError(f"{folder} has no RF2 file with {word} in its name: give the unpacked release")
        return [file for file in files if "Snapshot" in file.name] or files

    return find("Description"), find("ExtendedMap")


def read_snomed(descriptions: Sequence[Path], maps: Sequence[Path], system: str) -> list[Term]:
    def rows(files: Sequence[Path]) -> Iterator[dict[str, str]]:
        for file in files:
            with file.open(encoding="utf-8-sig", newline="") as text:
                yield from csv.DictReader(text, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")

    try:
        return snomed_terms(rows(descriptions), rows(maps), system)
    except KeyError as column:
        raise UserError(f"the SNOMED CT release lacks the RF2 column {column}") from None
    except (UnicodeDecodeError, csv.Error):
        raise UserError("the SNOMED CT release is not tab-separated UTF-8 text, as RF2 requires") from None


def load_coder(folder: ModelFolder, version: str | None) -> tuple[ModelFiles, Coder]:
    stored = folder.load(version) if version else folder.load_latest("coding")
    if stored.job != "coding":
        raise UserError(f"{stored.version} is not a coding model")
    return stored, Coder(CodingModel.from_files(stored))


def read_tariff(path: Path, reading: ReadOptions) -> Tariff:
    table = read_table(path, reading)
    with blaming(path):
        code = next((name for name in ("icd10", "code", "icd_10") if name in table.columns), None)
        amount = next(
            (name for name in ("amount", "price", "payment", "tariff") if name in table.columns), None
        )
        if code is None or amount is None:
            raise UserError("a tariff needs the columns `icd10` and `amount`")
        prices = []
        for row, value in zip(
            table.iter_rows(named=True), parse_numbers(table[amount], reading), strict=True
        ):
            setting = (row.get("setting") or "").lower() or None
            if not row[code] or value is None or setting not in (None, "opd", "ipd"):
                raise UserError(
                    f"row {row[ROW]}: needs a code, an amount, and opd or ipd if it has a setting"
                )
            prices.append(Price(row[code], value, row.get("group"), setting))
    return Tariff(prices)
