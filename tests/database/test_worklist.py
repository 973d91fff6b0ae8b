import csv
import io
import random

import orjson
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from core.contracts.errors import UserError
from core.worklist.sheet import id_cell
from streams.cli.worklist import command
from streams.database import ranking
from streams.database.queries.worklist import WorklistRequest, worklist_page
from tests.database.outputs import alerted, days, forecast, reviewed, score


def paged(store, limit=7, after=None, **asked):
    page = store.ask(worklist_page, WorklistRequest(limit=limit, after=after, **asked))
    return page.items + (paged(store, limit, page.next, **asked) if page.next else [])


def ids(items):
    return [item.patient_id for item in items]


def printed(store, *arguments, status=0):
    result = CliRunner().invoke(command, ["--database", store.location, *map(str, arguments)])
    assert result.exit_code == status, result.exception
    return result


def test_every_open_alert_is_listed_by_its_current_risk(store):
    store.write(*(m for n in range(120) for m in (*alerted(f"p{n:03}", 0.2), forecast(f"p{n:03}", 1e3 - n))))
    now = {f"p{n:03}": (n * 37 % 44) / 50 + 0.11 for n in range(88)}
    store.write(
        *(score(f"p{n:03}", now.get(f"p{n:03}", 0.01), 2, days(7), alerting=n < 88) for n in range(120))
    )
    expected = sorted(now, key=lambda patient: (-now[patient], patient))
    assert ids(paged(store)) == expected
    assert store.ask(worklist_page, WorklistRequest()).total == 88
    assert ids(paged(store, sort="cost")) == ids(paged(store, sort="patient")) == sorted(now)
    assert ids(paged(store, sort="raised")) == expected
    assert ids(paged(store, min_risk=0.9, patient="p00")) == [
        p for p in expected if now[p] >= 0.9 and p < "p01"
    ]

    sheet = printed(store, "--target", "diabetes").stdout_bytes
    assert sheet.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(sheet.decode("utf-8-sig"))))
    assert [(row["patient_id"], float(row["risk"])) for row in rows] == [(p, now[p]) for p in expected]
    assert (rows[0]["reasons"], float(rows[0]["expected_cost"])) == ("why | so", 1e3 - int(expected[0][1:]))
    items = orjson.loads(printed(store, "--format", "json").stdout_bytes)
    frame = pl.read_parquet(printed(store, "--format", "parquet").stdout_bytes)
    assert [item["risk"] for item in items] == frame["risk"].to_list() == [now[p] for p in expected]
    assert frame["reasons"][0].to_list() == items[0]["reasons"] == ["why", "so"]


def test_the_highest_risks_are_whole_wherever_the_floors_are(store, monkeypatch):
    monkeypatch.setattr(ranking, "RANKED", 5)
    chance, risks = random.Random(3), {}
    for sequence, scale in enumerate((1, 0.1, 1), 1):
        for start in range(0, 60, 20):
            batch = {
                (f"p{n:02}", target): scale * chance.randrange(1, 30) / 31
                for n in range(start, start + 20)
                for target in ("a", "b")
            }
            store.write(
                *(score(p, risk, sequence, target=t, alerting=risk > 0.9) for (p, t), risk in batch.items())
            )
            risks |= batch
        assert store.sql("SELECT count(*) FROM ranked_scores")[0][0] < 60
        for _ in ("before", "and after the floors are lowered"):
            expected = sorted(risks, key=lambda key: (-risks[key], key))
            assert [(i.patient_id, i.target) for i in paged(store, 25, show="highest")] == expected
            of_a = [patient for patient, target in expected if target == "a"]
            assert ids(paged(store, 3, show="highest", target="a")) == of_a
            top = orjson.loads(printed(store, "--target", "a", "--top", 4, "--format", "json").stdout)
            assert [item["patient_id"] for item in top] == of_a[:4]
            with store.writer.transaction() as connection:
                ranking.lower_floors(connection)
        assert store.sql("SELECT count(*) FROM ranked_scores")[0][0] >= 4


def test_a_review_moves_an_alert_between_the_lists(store):
    store.write(*alerted("a", 0.5), *alerted("b", 0.4), *alerted("c", 0.3), score("d", 0.05))
    store.write(*reviewed("a", 0.5, 2, "snooze", days(30)), *reviewed("b", 0.4, 2, "dismiss"))

    def lists():
        return ["".join(ids(paged(store, show=show))) for show in ("open", "highest", "snoozed", "dismissed")]

    assert lists() == ["c", "cd", "a", "b"]
    [snoozed] = paged(store, show="snoozed")
    assert (snoozed.snoozed_until, snoozed.reviewer, snoozed.reviewed_at.hour) == (days(30), "ann", 2)
    store.write(score("a", 0.06, 3, days(30)), score("b", 0.4, 3, days(30)))
    assert lists() == ["c", "cad", "", "b"]


def test_an_alert_that_stays_open_without_a_score_keeps_its_place(store):
    store.write(*alerted("a", 0.3), *alerted("late roster", 0.4), *alerted("c", 0.5))
    store.write(score("late roster", None, 2, status="out_of_scope", reason="not_covered", alerting=True))
    assert [item.risk for item in paged(store)] == [0.5, None, 0.3]
    assert ids(paged(store, show="highest")) == ["c", "a"]


def test_an_empty_list_is_still_a_file_and_a_wrong_request_is_named(store, tmp_path):
    store.write(score("p", 0.01))
    assert orjson.loads(printed(store, "--format", "json").stdout) == []
    assert printed(store, "--out", tmp_path / "list.parquet").stderr == "No alert is open.\n"
    assert not printed(store, "--top", 5).stderr
    store.write(score("p", None, 9, status="out_of_scope"))
    assert printed(store, "--top", 5).stderr.startswith("Nobody has a risk now")
    assert pl.read_parquet(tmp_path / "list.parquet").schema["risk"] == pl.Float64
    refused = printed(store, "--target", "diabetis", status=1)
    assert (refused.stdout, str(refused.exception)) == ("", "target: the database has diabetes")
    with pytest.raises(UserError, match="after"):
        store.ask(worklist_page, WorklistRequest(after="e30="))


@pytest.mark.parametrize("text", ["00123", "1E5", "3-4", "1234567890123456", "MAR1", "1.10", "TRUE", "12:30"])
def test_an_id_that_a_spreadsheet_would_change_is_a_text_constant(text):
    assert id_cell(text) == f'="{text}"'


@given(st.text('0123 =+-@";,\t\n(e)A', min_size=1) | st.sampled_from(["123", "sim-1-000001", "สมชาย"]))
def test_no_id_becomes_any_other_formula(text):
    cell = id_cell(text)
    if cell == f'="{text}"':
        assert not set(text) & set('";\n=')
    else:
        assert cell.replace("'", "") == text
        assert not cell.lstrip().startswith(tuple("=+-@"))
