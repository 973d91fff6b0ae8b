import orjson
import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

from core.contracts import agents
from streams.cli import history, outcomes
from streams.database.queries import patients
from streams.database.queries.visits import VisitRequest, VisitsRequest, visit_detail, visit_page
from tests.coding.test_joins import Site, merge, part
from tests.coding.test_joins import note as stay_note
from tests.database.outputs import (
    alert,
    alerted,
    check,
    days,
    forecast,
    note,
    reviewed,
    score,
    suggestion,
    visit,
)


def run(module, store, *arguments):
    return CliRunner().invoke(module.command, ["--database", store.location, *map(str, arguments)])


def test_a_past_day_has_the_score_that_stood_then_and_its_model(store):
    store.write(score("p", 0.1), score("p", 0.2, 2), forecast("p", 500.0, 2))
    # Midnight falls between one event's scores, and a frozen worker repeats an old one later.
    store.write(score("p", 0.3, 3, days(7), model="model-2"))
    store.write(score("p", 0.7, 3, days(8), model="model-2", target="stroke"), score("p", 0.1, 1, days(9)))

    def stood(day):
        found = orjson.loads(run(history, store, "p", "--on", days(day), "--json").stdout)
        return [(each["risk"], each["model"]) for each in found["scores"]], found["forecast"]["expected"]

    assert stood(0) == stood(6) == ([(0.2, "model-1")], 500)
    assert stood(7) == ([(0.3, "model-2")], 500)
    assert stood(8) == stood(400) == ([(0.3, "model-2"), (0.7, "model-2")], 500)
    assert f"starts on {days(0)}" in str(run(history, store, "p", "--on", days(-1)).exception)
    assert (
        "2026-03-09 12:00  2026-03-09  diabetes  model-2  scored    30.00%" in run(history, store, "p").stdout
    )
    first = store.ask(patients.history, patients.HistoryRequest("p", limit=2))
    rest = store.ask(patients.history, patients.HistoryRequest("p", until=first.next, limit=2))
    assert ([each.day for each in first.items + rest.items], rest.next) == ([days(8), days(7), days(0)], None)


def test_history_shows_alerts_and_reviews_up_to_the_day(store):
    store.write(*alerted("p", 0.3), *reviewed("p", 0.3, 2, "snooze", days(30)))
    store.write(*alerted("p", 0.45, 3, days(40)))
    then, now = run(history, store, "p", "--on", days(5)).stdout, run(history, store, "p").stdout
    assert f"snooze until {days(30)} by ann" in then
    assert (then.count("raised"), now.count("raised")) == (1, 2)


def test_outcomes_count_only_ended_horizons_in_the_ppv(store):
    def diagnosed(day):
        return {"risk": None, "status": "diagnosed", "outcome_date": days(day)}

    later = {
        "true": diagnosed(100),
        "true on the last day": diagnosed(364),
        "too far off": diagnosed(365),
        "late claim": diagnosed(-5),
        "false": {"risk": 0.2},
        "died": {"risk": None, "status": "out_of_scope", "reason": "died"},
        "old id": {"risk": None, "status": "merged", "merged_into": "true"},
    }
    for patient, fields in later.items():
        store.write(
            alert(patient, 0.2, horizon_days=364, expected_ppv=0.95),
            score(patient, sequence=2, on=days(400), **fields),
        )
    for patient, fields in {"recent and true": diagnosed(310), "recent": {"risk": 0.2}}.items():
        store.write(alert(patient, 0.6, on=days(300)), score(patient, sequence=2, on=days(400), **fields))
    [found] = orjson.loads(run(outcomes, store, "--json").stdout)
    interval = binomtest(3, 6).proportion_ci(method="wilson")
    assert found == {
        **{
            "target": "diabetes",
            "model": "model-1",
            "alerts": 9,
            "came_true": 4,
            "waiting": 1,
            "too_late": 1,
        },
        **{"due": 6, "due_came_true": 3, "due_left": 1, "ppv": 0.5, "mean_risk": pytest.approx(0.2)},
        **{
            "ppv_low": pytest.approx(interval.low, abs=1e-4),
            "ppv_high": pytest.approx(interval.high, abs=1e-4),
        },
        **{"report_ppv": 0.95, "against_report": "below", "median_days_early": 100},
    }
    assert "these fell short" in run(outcomes, store).stdout
    assert "2 alerts" in (text := run(outcomes, store, "--since", days(1)).stdout)
    assert "no PPV" in text


def test_a_recurring_event_counts_though_a_later_one_has_followed_unless_it_was_voided(store):
    for patient, last_known in (("twice", 500), ("voided", -30)):
        store.write(*alerted(patient, 0.3, target="admission"))
        store.write(score(patient, 0.3, 2, days(50), target="admission", outcome_date=days(40)))
        store.write(score(patient, 0.3, 3, days(510), target="admission", outcome_date=days(last_known)))
    [found] = orjson.loads(run(outcomes, store, "--json").stdout)
    assert (found["due"], found["came_true"], found["median_days_early"]) == (2, 1, 40)


def test_a_patient_has_the_visits_and_notes_of_the_ids_merged_into_them(store):
    store.write(
        visit("1", "oldest"), note("n", "old", "text"), visit("2", "new", on=days(1)), visit("3", "other")
    )
    store.write(
        *(
            score(old, None, status="merged", merged_into=new)
            for old, new in (("oldest", "old"), ("old", "new"))
        )
    )
    found = store.ask(patients.patient, patients.PatientRequest("new"))
    assert ([each.txn for each in found.visits], len(found.notes), found.merged_from) == (
        ["2", "1"],
        1,
        ["old", "oldest"],
    )
    assert store.ask(patients.patient, patients.PatientRequest("oldest")).merged_into == "new"
    assert store.ask(patients.patient, patients.PatientRequest("nobody")) is None
    matches = store.ask(patients.search, patients.SearchRequest("old"))
    assert [each.patient_id for each in matches.patients] == ["old", "oldest"]
    store.write(score("HILL:500", None, status="merged", merged_into="new"))
    assert store.ask(patients.search, patients.SearchRequest("500")).patients == [patients.Match("HILL:500")]
    assert store.ask(patients.search, patients.SearchRequest("%")).patients == []


def test_the_queue_puts_broken_rules_first_and_finds_a_visit_by_patient_or_date(store):
    fine, accepted = (
        [check("I10", "supported")],
        {"code": "O800", "action": "accept", "title": "", "by": None},
    )
    store.write(
        visit("first", "hn-77", on=days(-40), checks=fine),
        *(visit(f"later-{n}", f"p{n}", on=days(-n % 30), checks=fine) for n in range(40)),
        visit("omission", "a", checks=fine, suggestions=[suggestion("E119", 0.9), suggestion("R51", 0.1)]),
        visit("rule", "b", checks=[check("O80.0", "against_rule")]),
        visit("doubt", "c", checks=[check("J45", "doubtful")]),
        visit("uncoded", "d", suggestions=[suggestion("R51", 0.1)], date=None),
        visit(
            "done",
            "e",
            checks=[check("O80.0", "against_rule")],
            reviews=[accepted | {"at": "2026-03-02T00:00:00Z"}],
        ),
    )

    def txns(**asked):
        page = store.ask(visit_page, VisitsRequest(limit=3, **asked))
        return [item.txn for item in page.items] + (txns(**asked | {"after": page.next}) if page.next else [])

    assert txns() == ["rule", "doubt", "uncoded", "omission"]
    assert len(set(txns(show="all", sort="date"))) == 46
    for asked in ({"search": "hn-7"}, {"search": "OPD:first"}, {"patient_id": "hn-77"}, {"until": days(-40)}):
        assert txns(show="all", **asked) == ["first"]


def test_a_number_from_the_chart_is_found_without_its_issuer(store):
    store.write(
        visit("HILL:V9", "HILL:500123"),
        visit("HILL:V10", "HILL:9500123"),
        note("HILL:D1", "urn:oid:1.2:500777", "text"),
    )

    def found(text):
        matches = store.ask(patients.search, patients.SearchRequest(text))
        listed = store.ask(visit_page, VisitsRequest(show="all", search=text)).items
        return [
            *(each.patient_id for each in matches.patients),
            *(each.note_id for each in matches.notes),
            *(each.txn for each in matches.visits + listed),
        ]

    assert found("500") == ["HILL:500123", "urn:oid:1.2:500777", "HILL:V9"]
    assert (found("V9"), found("HILL:V9"), found("D1")) == (["HILL:V9"] * 2, ["HILL:V9"] * 2, ["HILL:D1"])


def test_reviews_of_a_closed_visit_leave_its_other_suggestions_in_view(store):
    codes = [suggestion("E119", 0.9), suggestion("E785", 0.8), suggestion("R51", 0.7)]
    store.write(visit("7", "p", suggestions=codes, checks=[check("I10", "supported")]))
    rejected = {"action": "reject", "title": "", "by": "bo", "at": "2026-09-02T00:00:00Z"}
    for revision, turned_down in ((2, ["E119"]), (3, ["E119", "R51"])):
        reviews = [rejected | {"code": code} for code in turned_down]
        store.write(
            visit("7", "p", revision, partial=True, checks=[check("I10", "no_evidence")], reviews=reviews)
        )
    shown = store.ask(visit_detail, VisitRequest("opd", "7")).visit
    assert ([each.code for each in shown.suggestions], shown.checks[0].verdict) == (["E785"], "supported")
    assert store.write(visit("7", "p", 4)).ask(visit_detail, VisitRequest("opd", "7")).visit.suggestions == []


def test_the_id_that_stays_after_a_cycle_of_merges_is_not_shown_as_merged(store):
    store.write(score("a", None, status="merged", merged_into="b"))
    store.write(score("b", None, 2, status="merged", merged_into="a"), score("a", 0.3, 3))
    stays, ended = (store.ask(patients.patient, patients.PatientRequest(id_)) for id_ in "ab")
    assert (stays.merged_into, stays.merged_from, ended.merged_into) == (None, ["b"], "a")


@pytest.mark.parametrize("event", [part(), stay_note()], ids=["visit", "note"])
def test_a_merged_record_number_is_followed_where_no_claims_are_scored(store, event):
    def publish(site):
        outputs = [(topic, own) for topic, own in site.published.items() if agents.output_of(topic)]
        store.write(*((topic, value, 0) for topic, own in outputs for _, value in own))

    site = Site({**event, "txn": None} if event["type"] == "note" else event)
    publish(site.deliver(merge("ann", "HILL:500"), merge("HILL:500", "cy")))
    assert store.ask(patients.search, patients.SearchRequest("500")).patients == [patients.Match("HILL:500")]
    assert store.ask(patients.patient, patients.PatientRequest("ann")).merged_into == "cy"
    assert store.ask(patients.patient, patients.PatientRequest("cy")).merged_from == ["HILL:500", "ann"]
    store.write(forget=["cy"])
    assert not store.sql("SELECT * FROM merged_patients")
