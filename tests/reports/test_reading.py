"""Each job's report, as a reader would check it."""

import json
import re
from dataclasses import replace

import lxml.html
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import chartstream
from streams.cli.main import cli
from streams.clients.model_store import ModelFolder

JARGON = "AUC PPV LRAP Brier epsilon llk study F1 Pk WindowDiff R² ROC moment sensitivity recall log-odds"


def test_jargon_is_explained_in_the_block_where_it_first_stands(report):
    main = lxml.html.parse(report.page).find(".//main")
    blocks = [main.xpath("dl | div | ul"), *([block] for block in main.xpath("section/*[not(self::h2)]"))]
    for word in JARGON.split():
        uses = (
            b for b in blocks if re.search(rf"\b{word}", " ".join(t for e in b for t in e.itertext()), re.I)
        )
        if first := next(uses, None):
            assert word.lower() in " ".join(term.text.lower() for each in first for term in each.iter("dfn"))


def test_every_verdict_answers_the_same_questions(report):
    verdict = json.loads(report.page.with_suffix(".json").read_text())["verdict"]
    assert re.match("(Do not turn|Turn) it on", report.verdict)
    assert (verdict["headline"], verdict["level"]) == (report.verdict, report.level)
    grounds = " ".join(verdict["grounds"].values())
    assert all(words in grounds for words in (", against ", "95% interval"))
    assert all(text in repr(report) for text in verdict["grounds"].values())
    assert "$" not in report.page.read_text()


def follows(table, result, above, below, times=1):
    below = table[below] if isinstance(below, str) else below
    expected = (table[above] / below * times).to_numpy()
    np.testing.assert_allclose(table[result].to_numpy(), expected)


def test_a_risk_row_follows_from_the_counts_beside_it(reports):
    tables = reports["risk"].tables
    by_age = tables["diabetes: patients: By age at scoring"]
    follows(by_age, "Prevalence", "Case moments", "Moments")
    follows(by_age, "Sensitivity", "Cases flagged", "Case moments")
    assert by_age.filter(pl.col("Group") == "Age 60 to 69")["AUC"].item() > 0.6
    thresholds, alerts = (tables[f"diabetes: alerts: {title}"] for title in ("Thresholds", "Alerts"))
    moments, cases = by_age["Moments"].sum(), by_age["Case moments"].sum()
    follows(thresholds, "Share flagged", "Moments flagged", moments)
    follows(thresholds, "Sensitivity", "Cases flagged", cases)
    follows(thresholds, "PPV", "Cases flagged", "Moments flagged")
    follows(alerts, "Alerts on the first day, per 1,000", "Alerts on the first day", "Patients", 1000)
    follows(alerts, "New alerts a week, per 1,000", "New alerts in 52 weeks", "Patients", 1000 / 52)
    page = reports["risk"].page.read_text()
    assert all(words in page for words in (f"of {moments:,} moments", f"of {cases:,} case moments"))


def test_so_do_the_rows_of_cost_and_notes(reports):
    groups = reports["cost"].tables["By group: Forecasts and their 90% intervals"]
    follows(groups, "In the interval", "Costs inside", "Examples")
    follows(groups, "Forecast / actual", "Mean forecast", "Mean cost")
    sources = reports["notes"].tables["By source: Agreement with the notes' own labels"]
    follows(sources, "Accuracy", "Right", "Sentences")


def test_a_threshold_that_catches_next_to_nobody_is_not_green(risk_models, tmp_path):
    ModelFolder(tmp_path).save(ModelFolder(risk_models).load_latest("risk"))
    chartstream.recalibrate("risk", models=tmp_path, threshold={"diabetes": 0.99})
    too_few = chartstream.evaluate("risk", chartstream.simulate(400, seed=4), tmp_path)
    assert "would catch" not in repr(too_few)
    others = chartstream.simulate(1_500, seed=4)
    measured = chartstream.evaluate("risk", others, tmp_path)
    assert measured.verdict.startswith("Do not turn it on yet for diabetes")
    assert measured.verdict.endswith("it catches only 0.0%.")
    remedy = re.search(r"--threshold (diabetes=[\d.]+%)` would catch (\d+)%", repr(measured))
    mended = chartstream.recalibrate("risk", others, tmp_path, threshold=remedy[1], keep_risks=True)
    assert int(remedy[2]) >= 10
    assert "it catches only" not in mended.verdict
    assert "diabetes: the mean risk stays" in repr(mended)
    assert "and the threshold of 99.00% is now" in repr(mended)


def test_the_risk_verdict_says_what_is_predicted_and_on_which_days(reports):
    assert "What it predicts: The risk of diabetes within 52 weeks, for patients whose" in repr(
        reports["risk"]
    )
    assert re.search(r"Scores are as of 20\S+ to 20\S+, many on days with claims", repr(reports["risk"]))


def test_the_cost_verdict_names_the_region_where_intervals_fail(shared_data, tmp_path):
    trained = chartstream.train("cost", shared_data / "cost/insurance.csv", tmp_path, label="charges")
    assert (trained.level, trained.verdict.endswith("fails for region: northeast.")) == ("caution", True)
    assert "region: northeast (81%)" in repr(trained)


def test_the_notes_verdict_names_its_notes_and_the_topic_that_fails(shared_data, tmp_path):
    measured = chartstream.evaluate("notes", shared_data / "notes/test.jsonl.gz", tmp_path, starter=True)
    assert measured.verdict.startswith("Turn it on only with care: on 154 visit notes")
    assert "Medications, headers removed" in measured.verdict
    assert all(words in repr(measured) for words in ("On all 369 notes", "106 notes that it learnt from"))


def test_two_files_give_two_reports_and_the_command_says_what_python_does(models, later_visits, tmp_path):
    ModelFolder(tmp_path).save(ModelFolder(models).load_latest("coding"))
    measured = []
    for name, visits in (("north", later_visits[:20]), ("south", later_visits[20:40])):
        (file := tmp_path / name / "visits.jsonl").parent.mkdir()
        file.write_text("\n".join(visit.model_dump_json() for visit in visits))
        measured.append(chartstream.evaluate("coding", file, tmp_path))
    north, south = (each.page.read_text() for each in measured)
    assert ("north/visits.jsonl" in north, "south/visits.jsonl" in south) == (True, True)
    assert (tmp_path / "reports" / f"{measured[0].version}-evaluate.html").read_text() == south
    printed = CliRunner().invoke(cli, ["evaluate", "coding", str(file), "--models", str(tmp_path)]).stdout
    assert printed.startswith(repr(measured[1]))
    assert measured[1].verdict.endswith("too little data.")


@pytest.mark.parametrize("job", ["risk", "cost"])
def test_a_model_that_remembers_nobody_is_not_green(models, risk_models, tmp_path, job):
    model = ModelFolder(risk_models if job == "risk" else models).load_latest(job)
    files = {name: content for name, content in model.files.items() if name != "seen.npz"}
    ModelFolder(tmp_path).save(replace(model, files=files, card={**model.card, "subjects_seen": None}))
    measured = chartstream.evaluate(job, chartstream.simulate(600), tmp_path)
    assert measured.verdict.startswith("Do not turn it on yet")
    assert "it may have learnt from this data" in measured.verdict


@pytest.mark.parametrize("job", ["risk", "cost"])
def test_training_patients_are_known_with_ten_fewer_and_one_claim_more(models, risk_models, job):
    members, claims = chartstream.simulate(4_000, years=2)
    members = members.head(290)
    claims = claims.filter(pl.col("patient_id").is_in(members["patient_id"].implode()))
    one_more = claims.head(1).with_columns(claim_id=pl.lit("new"))
    with pytest.raises(
        chartstream.UserError, match=r"290 of these 290 patients were seen|seen in training: \d"
    ):
        chartstream.evaluate(job, [members, claims, one_more], risk_models if job == "risk" else models)
