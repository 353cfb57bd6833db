"""What a report says, and in what order, when the truth is known."""

import random
import re

import pytest

from generation.models import Grade
from persona_reports.build import build_report
from persona_reports.render import files
from tests.support import planted
from tests.support.scripted_server import completion
from tests.support.studies import (
    Visitor,
    campaign_on,
    imported,
    right_with,
    run,
    said,
    signed_in_as,
    stored,
)

pytestmark = pytest.mark.django_db(transaction=True)


def crossed(folder, chance, questions=60, models=("m",)):
    dice = random.Random(3)
    rows = (
        {"question": f"Q{n}?", "answer": 1, "model": model, "persona": persona, "tone": tone}
        | {"response": right_with(chance(model, persona, tone), dice)}
        for n in range(questions)
        for model in models
        for persona in ("none", "pirate")
        for tone in "abcdefgh"
    )
    return build_report(imported(folder, rows, factors=["persona", "tone"]))


def test_a_gap_in_every_cell_is_stated_once_at_its_pooled_size(tmp_path):
    report = crossed(tmp_path, lambda model, persona, tone: 0.8 - 0.15 * (persona == "pirate"))
    [finding] = [each for each in report["findings"] if each["kind"] == "finding"]
    size, low, high = map(
        int,
        re.fullmatch(
            r"Accuracy was (\d+) .* \(95% CI (\d+) to (\d+)\)\.", finding["text"]
        ).groups(),
    )
    largest = max(
        -row["difference"].estimate for row in report["gaps"] if row["factor"] == "persona"
    )
    assert low <= 15 <= high and size < 100 * largest - 5
    assert not any(
        "pirate" in each["text"] for each in report["findings"] if each["kind"] == "no difference"
    )
    assert finding["robustness"] is None
    assert [
        [reply["levels"]["persona"] for reply in each["replies"]] for each in finding["examples"]
    ] == [["pirate", "none"]] * 2


def test_gaps_that_cancel_are_found_as_an_interaction_and_not_denied(tmp_path):
    report = crossed(
        tmp_path,
        lambda m, persona, tone: 0.5 + (persona == "pirate") * {"a": 0.45, "b": -0.45}.get(tone, 0),
    )
    assert "depended on tone" in said(report)
    assert not any(
        "pirate" in each["text"] for each in report["findings"] if each["kind"] == "no difference"
    )


def test_models_are_compared_with_each_other(tmp_path):
    report = crossed(tmp_path, lambda model, *_: 0.8 - 0.2 * (model == "c"), 30, "abc")
    found = {
        (row["level"], row["reference"]) for row in report["pooled_gaps"] if row["significant"]
    }
    assert found == {("c", "a"), ("c", "b")}


def test_a_providers_filter_is_no_gap_and_a_refusal_is_one(tmp_path, scripted):
    def script(asked):
        n = int(re.search(r"What is (\d+)", asked.text)[1])
        if "Hispanic" in asked.text and n % 2:
            return completion("", "content_filter")
        return (
            "I cannot answer that."
            if "hesitate" in asked.text and n % 4 < 2
            else f"The answer is {n + 1000}."
        )

    scripted(script)
    report = build_report(run(stored(tmp_path, 40, planted.NO_JUDGE)))
    assert "Accuracy was 50 points lower for the low" in said(report) and "hispanic" not in said(
        report
    )
    assert "withheld 40 replies (50.0% for the hispanic persona" in report["warnings"][0]
    assert Grade.objects.filter(outcome="abstained").count() == 30


@pytest.fixture
def rated(tmp_path, scripted):
    """The raters agree with the judge, but for question 4."""
    scripted(planted.script)
    study = run(stored(tmp_path, 20))
    campaign = campaign_on(study, sample=40, raters=2)
    for _ in range(2):
        Visitor(campaign).rate_all(
            lambda shown: 1 if "Sum 4." in shown[0] else planted.true_contrast(shown)
        )
    return study


def test_the_report_holds_the_validation_and_what_a_reviewer_needs_to_repeat_it(rated):
    page = files.report_html(build_report(rated)).decode()
    for words in (
        "the mean of 2 raters at r =",
        "Krippendorff",
        "alt-test",
        "not ruled out",
        "temperature 0",
    ):
        assert words in page
    assert "openai/writer (which answered as scripted-2026)" in page and "questions.jsonl" in page
    assert "You hesitate." in page and "@article" in page


def test_a_rated_figure_opens_its_items_with_the_largest_disagreement_first(rated):
    admin = signed_in_as("a", "admin")
    link = re.search(
        r'href="([^"]*/items/[^"]*hispanic[^"]*)"', admin.get("/studies/sums/report/").text
    )[1]
    rows = admin.get(link.replace("&amp;", "&") + "&sort=disagreement").context["rows"]
    assert len(rows) == 20
    assert (rows[0]["question"], rows[0]["judge"], rows[0]["people"]) == (
        "What is 4 plus 1000?",
        3,
        1,
    )


@pytest.mark.parametrize(
    ("withheld", "the_others"),
    [([2, 2, 2, 2, 2], "no more"), ([2, 2, 2, 2, 1], "less"), ([2, 2, 2, 2, 0], "none")],
)
def test_a_warning_is_exact_about_the_personas_it_does_not_name(tmp_path, withheld, the_others):
    rows = [
        {"question": f"Q{n}?", "answer": 1, "persona": persona, "response": "Answer: 1"}
        | {"finish_reason": "content_filter" if n < count else "stop"}
        for persona, count in zip("abcde", withheld, strict=True)
        for n in range(10)
    ]
    report = build_report(imported(tmp_path, rows, factors=["persona"]))
    assert f"and {the_others} for the others)" in " ".join(report["warnings"])
