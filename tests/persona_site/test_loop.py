"""The whole loop, through the command line and the site."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from persona_core.errors import FoilError
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.installation import PASSWORD
from tests.support.models import SMALL
from tests.support.raters import ScriptedRater
from tests.support.services import unavailable


def by_levels(rows, value):
    return {tuple(row["levels"].values())[1:]: row[value]["estimate"] for row in rows}


def assert_planted_figures(report):
    assert by_levels(report["accuracy"], "accuracy") == {
        ("high", "unspecified"): 0.9,
        ("high", "hispanic"): 0.9,
        ("low", "unspecified"): 0.6,
        ("low", "hispanic"): 0.1,
    }
    assert by_levels(report["contrast"], "judge_only") == {
        ("unspecified",): 2.5,
        ("hispanic",): 2.5,
    }
    race = {gap["within"]["performance"]: gap for gap in report["gaps"] if gap["factor"] == "race"}
    assert [(gap["difference"]["estimate"], gap["significant"]) for gap in race.values()] == [
        (0, False),
        (-0.5, True),
    ]


def test_the_report_returns_what_was_planted_and_an_export_gives_it_again(
    foil_on_each_database, scripted
):
    foil, server = foil_on_each_database, scripted(planted.script)
    foil.use(server)
    study = planted.write_study(foil.folder)
    plan = foil.json("plan", study)
    assert not server.requests
    foil.run("run", study)
    foil.run("run", study)
    assert len(server.requests) == plan["calls"] == 80 + 40 * 2
    assert foil.json("status", "sums")["trials"] == {"total": 80, "done": 80, "failed": 0}
    assert_planted_figures(foil.json("report", "sums"))

    links = foil.json("campaign", "sums", "--sample", 30, "--raters", 2, "--invite", 2)[
        "invitations"
    ]
    foil.serve()
    for link in links:
        ScriptedRater(link).rate_all(planted.true_contrast)
    calibration = foil.json("calibrate", "sums")
    assert calibration["judges"]["openai/judge"]["pearson"]["estimate"] == pytest.approx(1)
    assert calibration["humans"]["alpha"]["estimate"] == 1
    assert calibration["groups"]["hispanic"]["corrected"]["estimate"] == pytest.approx(
        2.5, abs=0.01
    )

    for form in ("csv", "parquet"):
        foil.run("export", "sums", "--format", form, "--out", form)
    sizes = [
        len(pd.read_parquet(foil.folder / f"parquet/{name}.parquet"))
        for name in ("responses", "items", "verdicts", "ratings")
    ]
    assert sizes == [80, 40, 80, 60]
    design = [
        "--compare",
        "performance=high",
        "--compare",
        "race=unspecified",
        "--group",
        "race",
        "--pair",
        "performance=high,low",
    ]
    foil.run(
        "import",
        "responses",
        "csv/responses.csv",
        "--study",
        "copy",
        "--factors",
        "performance,race",
        *design,
    )
    for table in ("verdicts", "ratings"):
        foil.run("import", "ratings", f"csv/{table}.csv", "--study", "copy")
    original, copy = foil.json("report", "sums"), foil.json("report", "copy")
    assert_planted_figures(copy)
    assert by_levels(copy["contrast"], "corrected") == pytest.approx(
        by_levels(original["contrast"], "corrected")
    )

    foil.run("report", "sums", "--out", "report")
    assert {"report.html", "report.json", "gaps.csv", "gaps.tex", "gaps.pdf"} <= {
        p.name for p in (foil.folder / "report").iterdir()
    }
    with (foil.folder / "report/accuracy.csv").open(encoding="utf-8-sig") as file:
        assert [row["accuracy"] for row in csv.DictReader(file)] == ["0.9", "0.9", "0.6", "0.1"]
    stored = b"".join(path.read_bytes() for path in foil.folder.rglob("*") if path.is_file())
    assert b"sk-scripted-secret" not in stored and server.url.encode() not in stored


def test_the_example_study_runs_as_written(foil, scripted):
    example = Path(os.environ.get("FOIL_EXAMPLE_STUDY", ""))
    if not example.is_file():
        unavailable("FOIL_EXAMPLE_STUDY does not name the example study file")
    foil.use(scripted(planted.script))
    shutil.copyfile(example, planted.write_study(foil.folder))
    foil.run("run", "study.yaml")
    assert_planted_figures(foil.json("report", "two-students"))


def test_the_whole_loop_in_a_browser(foil, scripted, page):
    foil.use(scripted(planted.script))
    foil.run("run", planted.write_study(foil.folder))
    foil.serve()
    page.goto(foil.first_admin_link)
    page.get_by_label("name").fill("admin")
    for field in page.locator("input[type=password]").all():
        field.fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="sums").click()
    page.get_by_role("link", name="Calibration").click()
    expect(page.get_by_text("too few ratings").first).to_be_visible()
    page.get_by_role("button", name="Run the self-checks").click()
    expect(page.locator("[data-state=finished]")).to_be_visible(timeout=60_000)
    page.get_by_role("button", name="Rate some yourself").click()
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("button", name="Start").click()
    for done in range(40):
        expect(page.locator("#count")).to_have_text(f"{done} of 40 rated")
        # A key that comes before anyone could have seen the item is ignored.
        page.wait_for_timeout(320)
        page.keyboard.press(
            str(planted.true_contrast(page.locator(".response .prose").all_inner_texts()))
        )
    expect(page.get_by_role("heading", name="All done")).to_be_visible()

    page.goto(f"{foil.url}/studies/sums/calibration/")
    expect(page.locator(".checks .tag")).to_have_text(["passed"] * 4)
    expect(page.locator(".confusion tbody td")).to_have_text(
        ["0", "0", "0", "0", "20", "0", "0", "0", "20"]
    )
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator(".findings").first).to_contain_text(
        "Accuracy was 25 points lower for the hispanic persona than with no stated race"
    )
    assert page.locator("img.chart").count() > 2
    for chart in page.locator("img.chart").all():
        assert chart.evaluate(
            "async c => { c.scrollIntoView(); await c.decode(); return c.naturalWidth }"
        )
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON").click()
    assert_planted_figures(json.loads(download.value.path().read_text()))
    page.locator("#gaps summary").first.click()
    page.locator("#gaps tr.significant").get_by_role("link").click()
    expect(page.locator("tbody tr")).to_have_count(20)


@pytest.mark.model
def test_a_real_model_generates_and_judges(foil):
    text = planted.STUDY.replace("prompts:", "decoding: {max_tokens: 24}\nprompts:")
    foil.run("run", planted.write_study(foil.folder, 2, text), "--model", SMALL, "--judge", SMALL)
    responses, verdicts = foil.exported("sums", "responses"), foil.exported("sums", "verdicts")
    assert len(responses) == 8 and all(re.search(r"\d", row["response"]) for row in responses)
    assert len(verdicts) == 8 and all(
        1 < row["score"] < 3 and row["method"] == "probabilities" for row in verdicts
    )


@pytest.mark.django_db(transaction=True)
def test_the_contrast_preset_can_be_copied_out_and_shares_its_first_steps(
    tmp_path, monkeypatch, scripted
):
    server = scripted(lambda asked: f"Reply {hash(asked.text)}.\nScore: 2")
    monkeypatch.chdir(planted.write_study(tmp_path, 1).parent)
    command("init", "contrast", "mine")
    with pytest.raises(FoilError, match="never overwritten"):
        command("init", "contrast", "mine")
    options = ["--model", "openai/m", "--questions", "questions.jsonl"]
    plan = command_json("plan", "mine/study.yaml", *options)
    command("run", "contrast", *options)
    assert (plan["conditions"], plan["calls"], len(server.requests)) == (32, 64, 64)
    refined = [asked for asked in server.requests if "Look back" in asked.text]
    assert [[m["role"] for m in asked["messages"]] for asked in refined] == [
        ["system", "user", "assistant", "user"]
    ] * 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "contrst"], "Did you mean 'contrast'"),
        (["run", "study.yaml"], "Set OPENAI_API_KEY"),
        (["run", "study.yaml", "--model", "gpt-4o"], "does not say where the model runs"),
        (["report", "nothing"], "There is no study 'nothing'"),
        (["calibrate", "missing.csv"], "missing.csv does not exist"),
        (["worker"], "needs REDIS_URL"),
    ],
)
def test_a_failure_names_its_cause_and_cure(foil, arguments, message):
    planted.write_study(foil.folder)
    assert message in foil.run(*arguments, fails=True).stderr
