"""A file as people save it gives the same result as a clean one, or a message that names the cause."""

import csv
import datetime as dt
import gzip
import io
import zipfile

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from core.contracts.errors import UserError
from core.feeds.cells import ROW, parse_numbers
from core.feeds.dates import parse_dates
from core.feeds.records import ReadOptions
from core.icd.codes import cm_codes_under
from streams.feeds import delimited
from streams.feeds.table_files import read_table

CLEAN = """claim_id,patient_id,service_date,codes,paid
001,07,2014-01-02,0340,1234.5
002,08,2014-01-13,250.00,10
"""
FIELDS = ("claim_id", "patient_id", "service_date", "codes", "paid")
CLAIMS = [("001", "07", "2014-01-02", ["0340"], 1234.5), ("002", "08", "2014-01-13", ["25000"], 10)]
SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace("1234.5", "1.234,50"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Claims, January\nExported:,2024-02-01,,,\n\n" + CLEAN,
    "title over semicolons": "Claims, January\n" + CLEAN.replace(",", ";"),
    "totals and a footer": CLEAN + "Total,,,,1244.5\n(2 rows)\n",
    "ids as floats": CLEAN.replace(",07,", ",07.0,"),
    "wide title": "Payer,Acme,Plan,Gold,Run by,Sam\n" + CLEAN,
    "header on each page": CLEAN.replace("002,", CLEAN.splitlines()[0] + "\n002,"),
    "zeros kept by formula": CLEAN.replace("001,", '="001",'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper().replace("_", " "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "day first": CLEAN.replace("2014-01-02", "02/01/2014").replace("2014-01-13", "13/01/2014 10:30"),
    "month first": CLEAN.replace("2014-01-02", "1/2/14").replace("2014-01-13", "1/13/14"),
    "month names": CLEAN.replace("2014-01-02", "02JAN2014").replace("2014-01-13", '"January 13th, 2014"'),
    "time zone": CLEAN.replace("2014-01-02", "2014-01-02T00:25+10:00"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"'),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(read, text):
    assert read(text.encode()).live(*FIELDS) == CLAIMS


def test_gzip_and_other_encodings(read):
    assert read(gzip.compress(CLEAN.encode())).live(*FIELDS) == CLAIMS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").live(*FIELDS) == CLAIMS


def test_parquet_with_typed_columns(read, tmp_path):
    columns = [
        ["001", "002"],
        [7.0, 8.0],
        [dt.date(2014, 1, 2), dt.date(2014, 1, 13)],
        [["0340"], ["25000"]],
        [1234.5, 10.0],
    ]
    pl.DataFrame(dict(zip(FIELDS, columns, strict=True))).write_parquet(tmp_path / "claims[1].parquet")
    assert read(tmp_path / "claims[1].parquet").live(*FIELDS) == [(c[0], c[1][1:], *c[2:]) for c in CLAIMS]


def workbook(path, *sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in rows.items():
                sheet.write_row(number, 1, row)
    return path


def test_a_workbook_with_a_title_and_typed_cells(read, tmp_path):
    rows = {
        1: ["Claims"],
        3: FIELDS,
        4: ["001", 123456789012345, dt.date(2014, 1, 2), "0340", 1234.5],
        5: ["002", "08", "soon", "25000", 10],
    }
    reading = read(workbook(tmp_path / "one.xlsx", {0: ["Cover sheet"]}, rows))
    assert reading.live(*FIELDS) == [("001", "123456789012345", "2014-01-02", ["0340"], 1234.5)]
    assert reading.refused == [("row 6", "service_date: not a date")]
    two = workbook(tmp_path / "two.xlsx", rows, rows)
    assert "--sheet" in read(two).totals.why_nothing()
    assert len(read(two, sheet="Sheet2").events) == 1


def test_a_small_workbook_that_spans_billions_of_cells_is_refused(read, tmp_path):
    path = workbook(tmp_path / "far.xlsx", {0: FIELDS, 1_000_000: [None] * 16_000 + ["x"]})
    assert "spans more than" in read(path).totals.why_nothing()


def zipped():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("claims.csv", CLEAN)
    return packed.getvalue()


UNREADABLE = {
    "--date-order": CLEAN.replace("2014-01-02", "01/02/2014").encode(),
    "both day-first and month-first": CLEAN.replace("2014-01-02", "13/1/2014")
    .replace("2014-01-13", "1/13/2014")
    .encode(),
    "--decimal-mark": CLEAN.replace("1234.5", '"1,234"').encode(),
    "--encoding utf-16": CLEAN.encode("utf-16"),
    "--encoding, such as": CLEAN.replace("07", "é").encode("cp1252"),
    "row 2: a quoted cell": CLEAN.replace("0340", '"0340').encode(),
    "cut short": gzip.compress(CLEAN.encode())[:-9],
    "Parquet": b"PAR1 and no more",
    "unpack it first": zipped(),
    "an image": b"\x89PNG",
    "is empty": b"\n",
    "no records": CLEAN.splitlines()[0].encode(),
    "no column for patient_id": CLEAN.replace("patient_id", "subscriber_id").encode(),
    "name them with --mapping": b"a,b\n1,2\n",
    "a line is longer": CLEAN.encode() + b"x" * 7_000_000,
    "columns": b",".join(b"c%d" % number for number in range(3_000)) + b"\n",
}


@pytest.mark.parametrize(("cause", "content"), UNREADABLE.items(), ids=UNREADABLE)
def test_a_file_that_yields_nothing_says_why(read, cause, content):
    reading = read(content)
    assert reading.events == []
    assert cause in reading.totals.why_nothing()


def test_a_file_that_breaks_off_gives_nothing_and_spares_the_others(read, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 50)
    assert read(CLEAN.replace("00", "99") + '3,"p', CLEAN).live(*FIELDS) == CLAIMS


def test_a_row_cut_off_by_the_end_of_the_file_is_refused(read):
    assert read(CLEAN.rpartition(".00")[0]).refused == [("row 3", "the file ends in the middle of this row")]


def test_a_long_row_is_refused_though_a_short_one_makes_up_for_it(read):
    reading = read(CLEAN.replace("1234.5", "1234,5").replace(",10\n", "\n"))
    assert (reading.live("claim_id"), [position for position, _ in reading.refused]) == (
        [("002",)],
        ["row 2"],
    )


def test_a_long_row_is_refused_among_quoted_cells_and_a_stray_quote_is_text(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text('one,two\n"a,b",c\n"d\ne",f,g\n')
    with pytest.raises(UserError, match="row 3: more cells"):
        read_table(path, ReadOptions())
    path.write_text('one,two\n5" nail,a\n6" nail,b\n')
    assert read_table(path, ReadOptions())["one"].to_list() == ['5" nail', '6" nail']


def test_the_end_of_a_file_settles_the_dates_at_its_start(read, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 50)
    assert read(SAVED["day first"]).live(*FIELDS) == CLAIMS


FORMS = {
    "%d/%m/%Y": "dmy",
    "%m-%d-%Y %H:%M": "mdy",
    "%Y%m%d": None,
    "%Y/%m/%d": None,
    "%d %B %Y": None,
    "%b %d, %Y": None,
}


@given(
    st.lists(st.dates(dt.date(1900, 1, 1), dt.date(2099, 1, 1)), min_size=1),
    st.sampled_from(list(FORMS)),
    st.booleans(),
)
def test_a_date_is_read_right_or_not_at_all(days, form, told):
    cells = pl.Series([day.strftime(form) for day in days])
    if told or not FORMS[form] or any(day.day > 12 for day in days) or all(d.day == d.month for d in days):
        assert parse_dates(cells, ReadOptions(date_order=FORMS[form] if told else None)).to_list() == days
    else:
        with pytest.raises(UserError, match="--date-order"):
            parse_dates(cells, ReadOptions())


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_amounts_are_read_under_any_marks(cents, marks):
    cells = pl.Series([f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents])
    assert parse_numbers(cells, ReadOptions()).to_list() == [amount / 100 for amount in cents]


CELL = st.text('ab,;"\n|é\t', min_size=1).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=1), st.sampled_from(",;\t|"), st.integers(1, 60))
def test_any_written_table_is_read_back_at_any_chunk_size(tmp_path_factory, rows, separator, size):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("one", "two", "three"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CHUNK_CHARACTERS", size)
        table = read_table(path, ReadOptions())
    assert table.drop(ROW).rows() == rows
    assert table[ROW].to_list() == list(range(2, len(rows) + 2))


def test_every_category_of_icd_10_cm_is_read(read):
    categories = sorted({code[:3] for code in cm_codes_under("")})
    rows = "".join(f"p,c{code},2026-10-05,ICD10CM,{code} DM2\n" for code in categories)
    events = read("patient_id,claim_id,service_date,code_system,codes\n" + rows).events
    assert sorted(code for event in events for code in event["codes"]) == categories
