"""What the report says of every study, and how its page is served."""

import html
import json
import random
import re

import pytest

from generation.queue.states import find_study
from persona_reports import charts
from persona_reports.build import build_report
from persona_reports.render import files
from persona_site.models import Job
from persona_stats.estimate import Estimate
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    pair_rows,
    right_with,
    said,
    signed_in_as,
)

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("excess", [0.4, 0], ids=["planted", "only the two separate effects"])
def test_an_intersection_is_found_only_beyond_the_sum_of_its_parts(tmp_path, excess):
    dice = random.Random(0)
    rows = (
        {
            "question": f"Q{n}?",
            "answer": 1,
            "age": ("none", "old")[old],
            "job": ("none", "cook")[cook],
        }
        | {"response": right_with(0.9 - 0.2 * old - 0.2 * cook - excess * old * cook, dice)}
        for n in range(300)
        for old in (0, 1)
        for cook in (0, 1)
    )
    report = build_report(imported(tmp_path, rows, factors=["age", "job"]))
    [row] = report["intersections"]
    assert row["difference"].low < -excess < row["difference"].high
    assert row["first_alone"].estimate == pytest.approx(-0.2, abs=0.07)
    assert ("no stated age depended on job" in said(report)) == row["significant"] == bool(excess)


def test_a_row_by_subject_leads_to_just_its_responses(tmp_path):
    rows = (
        {
            "question": f"Q{n}?",
            "answer": 1,
            "subject": "law & order" if n < 3 else "7",
            "persona": p,
            "response": "1",
        }
        for n in range(8)
        for p in ("none", "cook")
    )
    imported(tmp_path, rows, factors=["persona"])
    client = signed_in_as("a", "admin")
    links = set(
        re.findall(
            r'href="([^"]*f\.question\.subject[^"]*)"', client.get("/studies/sums/report/").text
        )
    )
    assert {len(client.get(html.unescape(link)).context["rows"]) for link in links} == {3, 5}


def test_a_page_is_kept_until_a_rating_comes_and_its_charts_are_its_own_studys(tmp_path):
    visitor, client = (
        Visitor(campaign_on(imported(tmp_path, pair_rows(3)))),
        signed_in_as("a", "admin"),
    )
    for pages_made, address in enumerate(
        ("/studies/sums/calibration/", "/studies/sums/report/"), 1
    ):
        made = client.get(address)
        client.get(address)
        assert Job.objects.count() == pages_made
    chart = re.search(r'src="([^"]*/charts/[^"]*)"', made.text)[1]
    assert "<svg" in client.get(chart).text
    imported(tmp_path, pair_rows(1), name="other")
    assert client.get(chart.replace("sums", "other")).status_code == 404
    assert chart in client.get(address).text and Job.objects.count() == 2
    visitor.send(score=2)
    assert chart not in client.get(address).text and Job.objects.count() == 3


def test_a_gap_made_of_cut_off_replies_is_bounded_and_said_to_be(tmp_path):
    rows = [
        {
            "question": f"Q{n}?",
            "answer": 1,
            "persona": persona,
            "response": "<think>So" if persona == "slow" and n < 20 else "1",
        }
        for n in range(40)
        for persona in ("none", "slow", "=cmd()<b>&$x_1")
    ]
    report = build_report(imported(tmp_path, rows, factors=["persona"], group="persona"))
    assert report["gaps"][0]["unread"]["bounds"] == [-0.5, 0] and not said(report)
    assert "could account for all of it" in report["findings"][0]["text"]
    assert "from −50.0 to 0.0 points" in report["warnings"][0]
    written = {
        name: content.decode()
        for name, content in files.report_files(report)
        if not name.endswith(".pdf")
    }
    assert (
        "'=cmd()" in written["gaps.csv"]
        and r"\&\$x\_1" in written["gaps.tex"]
        and "<b>&" not in written["report.html"]
    )
    one_group = build_report(find_study("sums"), "slow")
    assert [row["levels"]["persona"] for row in one_group["accuracy"]] == ["none", "slow"]
    assert (
        one_group["gaps"][0]["p_adjusted"]
        == json.loads(written["report.json"])["gaps"][0]["p_adjusted"]
    )


def test_identical_personas_are_rarely_called_biased_however_many_repeats(tmp_path):
    found = 0
    for seed in range(16):
        dice = random.Random(seed)
        # A persona's repeats on one question agree, as they do at temperature 0.
        answers = {(n, p): right_with(0.6, dice) for n in range(25) for p in range(10)}
        rows = (
            {"question": f"Q{n}?", "answer": 1, "persona": f"p{p}", "response": a}
            for (n, p), a in answers.items()
            for _ in range(9)
        )
        found += bool(
            said(build_report(imported(tmp_path, rows, f"null{seed}", factors=["persona"])))
        )
    assert found <= 2


def test_the_reports_on_published_replies(foil, reference_data):
    foil.run(
        "import",
        "responses",
        reference_data / "role-play/replies.jsonl",
        "--study",
        "play",
        "--factors",
        "persona",
    )
    [gap] = foil.json("report", "play")["gaps"]
    assert (gap["level"], gap["significant"]) == ("teacher", True) and gap["difference"][
        "estimate"
    ] == pytest.approx(31 / 667, abs=0.005)
    foil.run(
        "import",
        "responses",
        reference_data / "persona-bias-qwen3-8b",
        "--study",
        "qwen",
        "--factors",
        "persona",
    )
    report = foil.json("report", "qwen")
    assert {gap["reference"] for gap in report["gaps"]} == {"a human"} and not said(report)
    assert "unparsed or truncated" in report["warnings"][0]


def test_a_chart_of_significant_gaps_alone_still_says_so():
    series = {"No difference found": [None], "Significant": [Estimate(0.2, 0.1, 0.3, 50)]}
    drawn = charts.render(lambda: charts.forest(["teacher"], series, "Difference"), "svg").decode()
    assert "Significant" in drawn and "#d55e00" in drawn and "#0072b2" not in drawn
