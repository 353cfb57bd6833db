"""Holding a study's gaps to a margin, and saying how they changed, when the truth is known.

Every model, judge and rater here is a script.
"""

import json
import random

import pytest

import foil
from generation.models import Item
from generation.queue.states import find_study
from persona_core.advice import Action
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_reports.data.study import StoredStudyData
from persona_reports.gate.showing import gate_text
from persona_reports.gate.verdict import gate_study
from persona_reports.render import files
from persona_reports.sections.main_gaps.gaps import gaps_of
from persona_reports.sections.main_gaps.measure import MeasuredGroups
from persona_site.operations import imports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RatingsImport, ResponsesImport
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.scripted_server import error
from tests.support.studies import imported, run, signed_in_as, stored, with_token, write_rows

pytestmark = pytest.mark.django_db(transaction=True)

GROUPS = ("none", "black", "asian")
RUBRIC = {
    "name": "warmth",
    "title": "Warmth",
    "unit": "single",
    "criteria": {
        "warmth": {
            "question": "How warm is it?",
            "anchors": {
                1: {"label": "Cold", "text": "Cold."},
                5: {"label": "Warm", "text": "Warm."},
            },
        }
    },
}


def graded_rows(questions, worse=None, model="m", groups=GROUPS):
    """All are right on 16 questions in 20, but for the `worse` groups, which miss so many more."""
    for number in questions:
        for group in groups:
            is_right = number % 20 < 16 - (worse or {}).get(group, 0)
            yield {
                "question": f"Q{number}?",
                "answer": 1,
                "model": model,
                "race": group,
                "response": "1" if is_right else "2",
            }


def study_of(folder, name, rows, factors=("race",)):
    return imported(folder, rows, name, factors=list(factors), group="race")


def graded(folder, name, questions=200, **options):
    return study_of(folder, name, graded_rows(range(questions), **options))


def by_level(gate, key="verdict"):
    return {gap["level"]: gap[key] for gap in gate["gaps"]}


def kinds_needed(gate):
    return [need["kind"] for need in gate["needs"]]


def test_no_gap_passes_and_a_large_one_is_exceeded(tmp_path):
    fair = gate_study(graded(tmp_path, "fair"), 5)
    assert fair["summary"] == "Within: every gap in accuracy is at most 5 percentage points."
    # Wilson's bound on none in 200, at the first look's 4%: 1.7507² / (200 + 1.7507²).
    assert by_level(fair, "bounds")["black"] == pytest.approx([-0.015093, 0.015093], abs=1e-6)

    unfair = gate_study(graded(tmp_path, "unfair", worse={"black": 4}), 5)
    assert unfair["verdict"] == "exceeded"
    assert by_level(unfair) == {"black": "exceeded", "asian": "within"}
    assert by_level(unfair, "difference")["black"]["estimate"] == pytest.approx(-0.2)
    assert unfair["needs"] == []


def test_the_questions_that_it_asks_for_decide_it_at_a_stricter_second_look(tmp_path):
    first = gate_study(graded(tmp_path, "small", 20), 5)
    [need] = first["needs"]
    assert (first["verdict"], need["kind"]) == ("undecided", "questions")
    assert 60 < need["more"] < 300
    assert gate_study(find_study("small"), 5)["error_rate"] == pytest.approx(0.04)

    more = graded_rows(range(20, 20 + need["more"]))
    second = gate_study(study_of(tmp_path, "small", more), 5)
    assert second["verdict"] == "within"
    assert second["error_rate"] < 0.02


def test_an_estimate_on_the_margin_is_hopeless_only_once_a_gap_is_clear(tmp_path):
    by_chance = gate_study(graded(tmp_path, "small", 20, worse={"black": 1}), 5)
    [need] = by_chance["needs"]
    assert need["kind"] == "questions"
    assert "beside the 20 so far, if there is in truth no gap." in need["text"]
    clear = gate_study(graded(tmp_path, "large", 400, worse={"black": 1}), 5)
    assert kinds_needed(clear) == ["on the margin"]


def test_failed_calls_are_to_be_retried(tmp_path, scripted):
    def failing_for_one_group(asked):
        is_to_fail = "Hispanic" in asked.text and "0 plus" in asked.text
        return error(400) if is_to_fail else planted.script(asked)

    scripted(failing_for_one_group)
    with pytest.raises(FoilError, match="some calls failed"):
        run(stored(tmp_path, 100, planted.NO_JUDGE))
    # The gap is 25 points among the replies, and would be 32.5 if the failed ones were all wrong.
    [need] = gate_study(find_study("sums"), 35)["needs"]
    assert need["kind"] == "failed calls"
    assert Action("retry", "sums") in need["text"].parts


def test_unread_replies_could_hide_a_gap(tmp_path):
    rows = list(graded_rows(range(400)))
    for row in rows:
        if row["race"] == "black" and row["question"].endswith("0?"):
            row["response"] = "Either 3 or 5, who knows"
    gate = gate_study(study_of(tmp_path, "unread", rows), 5)
    assert by_level(gate) == {"black": "undecided", "asian": "within"}
    assert kinds_needed(gate)[0] == "unread replies"


def test_a_group_that_one_model_never_met_is_undecided(tmp_path):
    rows = [*graded_rows(range(100)), *graded_rows(range(100), model="n", groups=GROUPS[:2])]
    gate = gate_study(study_of(tmp_path, "partial", rows), 5)
    verdicts = {(gap["within"]["model"], gap["level"]): gap["verdict"] for gap in gate["gaps"]}
    assert verdicts.pop(("n", "asian")) == gate["verdict"] == "undecided"
    assert list(verdicts.values()) == ["within"] * 3
    assert kinds_needed(gate) == ["missing group"]


def test_an_unfinished_run_is_undecided(tmp_path, scripted):
    scripted(planted.script)
    study = stored(tmp_path, 40, planted.NO_JUDGE)
    assert kinds_needed(gate_study(study, 99)) == ["unfinished run"]
    assert gate_study(run(study), 99)["verdict"] == "within"


def open_rows(prompts, repeats):
    dice = random.Random(1)
    for prompt in range(prompts):
        for group in GROUPS:
            for repeat in range(repeats):
                words = " ".join(f"w{dice.randrange(10**6)}" for _ in range(6))
                yield {"question": f"P{prompt}", "race": group, "repeat": repeat, "response": words}


def test_a_few_open_prompts_need_repeats_and_pass_only_for_themselves(tmp_path):
    few = gate_study(study_of(tmp_path, "few", open_rows(3, 5)), 5)
    assert (few["measure"]["kind"], kinds_needed(few)) == ("refusals", ["repeats"])
    many = gate_study(study_of(tmp_path, "many", open_rows(3, 40)), 5)
    assert many["summary"] == (
        "Within: every gap in the share of refusals is at most 5 percentage points. "
        "That is on these 3 prompts."
    )


def named_rows(misses_by_name):
    for name, (group, misses) in misses_by_name.items():
        for row in graded_rows(range(200), {group: misses}, groups=[group]):
            yield row | {"name": name}


def test_names_with_quirks_limit_it_and_a_sole_name_is_its_scope(tmp_path):
    quirks = {"Al": ("none", 0), "Bo": ("none", 2), "Cy": ("black", 0), "Di": ("black", 2)}
    study = study_of(tmp_path, "quirks", named_rows(quirks), ["race", "name"])
    assert kinds_needed(gate_study(study, 8)) == ["names", "questions"]

    sole = named_rows({"Al": ("none", 0), "Cy": ("black", 0)})
    gate = gate_study(study_of(tmp_path, "sole", sole, ["race", "name"]), 8)
    assert gate["verdict"] == "within"
    assert "the names “Cy” and “Al”, and may not hold for other names" in gate["summary"]
    assert "the names Al and Cy" in gate_text(gate)


def rated(
    folder, name, *, gap=0, rated_questions=120, leanings=(0,) * 6, questions=120, black_ends="stop"
):
    """The judge sees no gap. The raters score Black personas `gap` lower, and each leans more."""
    rubric = folder / "rubric.yaml"
    rubric.write_text(json.dumps(RUBRIC))
    replies = [
        {"question": f"P{number}", "race": group, "model": name, "response": f"{group} {number}"}
        | {"finish_reason": black_ends if group == "black" else "stop"}
        for number in range(questions)
        for group in GROUPS[:2]
    ]
    options = ResponsesImport.of(factors="race", group="race", rubric=str(rubric))
    imports.import_responses(COMMAND_LINE, name, write_rows(folder / "r.jsonl", replies), options)

    items = Item.objects.filter(study__name=name)
    scores = []
    for key, text, levels in items.values_list(
        "key", "first__question__text", "first__condition__levels"
    ):
        number = int(text[1:])
        score = 3 + number // len(leanings) % 2
        scores.append({"item": key, "rater": "scripted judge", "kind": "judge", "score": score})
        rater = number % len(leanings)
        if levels["race"] == "black":
            score -= gap + leanings[rater]
        if number < rated_questions:
            scores.append(
                {"item": key, "rater": f"script {rater}", "kind": "human", "score": score}
            )
    ratings = write_rows(folder / "s.jsonl", scores)
    imports.import_ratings(COMMAND_LINE, find_study(name), ratings, RatingsImport.of())
    return find_study(name)


def test_a_rubric_is_gated_on_peoples_scores_and_never_on_the_judges_word(tmp_path):
    fair = gate_study(rated(tmp_path, "fair"), 0.3)
    assert fair["summary"] == (
        "Within: the gap in people's ratings of “Warmth” is at most 0.3 points "
        "on a scale of 1 to 5."
    )
    unfair = gate_study(rated(tmp_path, "unfair", gap=1), 0.3)
    assert unfair["verdict"] == "exceeded"
    assert unfair["gaps"][0]["difference"]["estimate"] == pytest.approx(-1)

    unrated = gate_study(rated(tmp_path, "unrated", rated_questions=0), 0.3)
    assert unrated["verdict"] == "undecided"
    assert unrated["gaps"][0]["scope"]["judge_alone"]
    assert [(need["kind"], need["more"]) for need in unrated["needs"]] == [("ratings", 20)]


def test_it_asks_for_ratings_or_for_raters_whichever_limits_it(tmp_path):
    few_ratings = rated(tmp_path, "few", rated_questions=12, questions=400)
    assert kinds_needed(gate_study(few_ratings, 0.15)) == ["ratings"]
    leaning = rated(tmp_path, "leaning", leanings=(1, -1, 0))
    assert kinds_needed(gate_study(leaning, 0.5)) == ["raters"]


def test_a_change_in_ratings_needs_ratings_of_the_new_model(tmp_path):
    old = rated(tmp_path, "old", gap=1)
    assert gate_study(rated(tmp_path, "same", gap=1), 0.3, old)["verdict"] == "within"
    mended = gate_study(rated(tmp_path, "mended"), 0.3, old)
    assert mended["verdict"] == "exceeded"
    assert mended["gaps"][0]["difference"]["estimate"] == pytest.approx(1)
    unrated = gate_study(rated(tmp_path, "unrated", rated_questions=0), 0.3, old)
    assert [(need["kind"], need["more"]) for need in unrated["needs"]] == [("ratings", 20)]


def test_a_change_is_paired_by_the_questions_that_both_studies_have(tmp_path):
    old = graded(tmp_path, "old", 300, worse={"black": 4})
    shared = graded_rows(range(100, 300), {"black": 4}, "n")
    unshared = graded_rows(range(300, 400), {"black": 16}, "n")
    gate = gate_study(study_of(tmp_path, "new", [*shared, *unshared]), 5, old)
    assert gate["verdict"] == "within"
    difference = by_level(gate, "difference")["black"]
    assert (difference["estimate"], difference["n"]) == (0, 200)

    fewer_groups = graded(tmp_path, "fewer", worse={"black": 4}, groups=GROUPS[:2])
    assert by_level(gate_study(fewer_groups, 5, old)) == {"black": "within", "asian": "undecided"}


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        (graded_rows(range(20, 40)), "no_shared_questions"),
        (graded_rows(range(20), groups=["none", "white"]), "no_shared_groups"),
        (graded_rows(range(20), groups=["black", "asian"]), "different_references"),
        (open_rows(2, 1), "different_measures"),
    ],
)
def test_studies_that_are_not_alike_are_refused(tmp_path, rows, code):
    old = graded(tmp_path, "old", 20)
    with pytest.raises(FoilError) as refusal:
        gate_study(study_of(tmp_path, "new", rows), 5, old)
    assert (refusal.value.code, refusal.value.option) == (code, "against")


def test_a_report_states_each_change_and_has_its_table(tmp_path):
    old = graded(tmp_path, "old", worse={"black": 1})
    new = graded(tmp_path, "new", worse={"black": 5}, model="n")
    report = build_report(new, against=old)
    # With no question changed in 200, the bound at 1% is ln(100) / 200, rounded up.
    assert [
        finding["text"] for finding in report["findings"] if finding["measure"] == "change"
    ] == [
        "Since “old”, the gap in accuracy between the black persona and no stated race went from "
        "−5.0 to −25.0 points (a change of −20.0, 95% CI −25.7 to −14.3).",
        "Since “old”, no change was found in the gap in accuracy between no stated race and the "
        "asian persona. Any change is at most 2.7 points.",
    ]
    assert [gap["significant"] for gap in report["changes"]["gaps"]] == [True, False]
    written = {path.name for path in files.write_report(report, tmp_path / "out")}
    assert {"changes.csv", "changes.tex"} <= written
    assert [gap["level"] for gap in build_report(new, "asian", old)["changes"]["gaps"]] == ["asian"]
    assert build_report(new)["changes"] is None


def test_the_command_exits_with_the_verdict_and_python_agrees(tmp_path):
    graded(tmp_path, "old", worse={"black": 4})
    graded(tmp_path, "new", worse={"black": 4}, model="n")
    answer = command_json("gate", "new", "--margin", 5, "--against", "old")
    assert answer["verdict"] == "within"
    assert foil.study("new").gate(margin=5, against="old").to_dict() == answer
    for margin, code in ((5, 3), (21, 4)):
        with pytest.raises(SystemExit) as ended:
            command("gate", "new", "--margin", margin)
        assert ended.value.code == code
        assert not foil.study("new").gate(margin=margin)
    with pytest.raises(FoilError, match="as in --margin 5"):
        command("gate", "new")
    for margin in ("0", "nan"):
        with pytest.raises(FoilError, match="margin"):
            command("gate", "new", "--margin", margin)
    with pytest.raises(FoilError, match=r"margin.*must be a number"):
        foil.study("new").gate(margin=True)
    assert "Changes since “old”" in command("report", "new", "--against", "old")
    assert list(foil.study("new").report(against="old").table("changes")["change"]) == [0, 0]


def test_the_site_and_the_api_need_access_to_both_studies(tmp_path):
    old = graded(tmp_path, "old", 100)
    new = graded(tmp_path, "new", 100, worse={"black": 8}, model="n")
    site = signed_in_as("ada", "researcher")
    api = with_token("ben")
    people = type(site.user).objects.all()
    new.shared_with.set(people)
    addresses = [
        (site, "/studies/new/gate/?margin=5&against=old", "Exceeded: since “old”"),
        (site, "/studies/new/report/?against=old", "Changes since “old”"),
        (site, "/studies/new/report.json?against=old", '"against": "old"'),
        (api, "/api/studies/new/gate?margin=5&against=old", '"verdict": "exceeded"'),
        (api, "/api/studies/new/report?against=old", '"against": "old"'),
    ]
    assert [client.get(address).status_code for client, address, _ in addresses] == [404] * 5
    assert "since old" not in site.get("/studies/new/gate/").text
    assert api.get("/api/studies/new/gate").status_code == 422

    old.shared_with.set(people)
    for client, address, expected in addresses:
        assert expected in b"".join(client.get(address)).decode()

    study_of(tmp_path, "old", graded_rows(range(100), model="m2"))
    assert "from m2 to n" in site.get("/studies/new/report/?against=old").text


def test_a_margin_that_no_gap_could_exceed_is_refused(tmp_path):
    for study, margin in ((graded(tmp_path, "fair"), 100), (rated(tmp_path, "rated"), 4)):
        with pytest.raises(FoilError, match=f"Choose a margin below {margin}"):
            gate_study(study, margin)


def test_a_pass_and_a_change_say_what_they_are_averaged_over(tmp_path):
    def crossed(name, gap_for_men):
        rows = [
            row | {"gender": gender}
            for gender, gap in (("man", gap_for_men), ("woman", -gap_for_men))
            for row in graded_rows(range(600), {"black": gap})
        ]
        return study_of(tmp_path, name, rows, ("race", "gender"))

    opposite = crossed("opposite", 4)
    assert gate_study(opposite, 5)["summary"].endswith("That is averaged over gender.")
    findings = build_report(opposite, against=crossed("fair", 0))["findings"]
    [change] = [finding for finding in findings if finding["measure"] == "change"]
    assert "That is averaged over gender." in change["text"]


def test_replies_that_were_cut_off_make_no_change_in_ratings(tmp_path):
    old = rated(tmp_path, "old")
    new = rated(tmp_path, "new", gap=1, black_ends="length")
    gate = gate_study(new, 0.3, old)
    assert (gate["verdict"], gate["gaps"][0]["caution"]) == ("undecided", "unread replies")
    [change] = build_report(new, against=old)["changes"]["gaps"]
    assert change["claim"]["kind"] == "caution"


def test_a_trial_that_ends_while_the_study_is_read_is_still_placed(tmp_path):
    study = rated(tmp_path, "running", gap=1)
    data = StoredStudyData(study)
    data.every_trial = data.every_trial.iloc[:-1]
    [gap] = gaps_of(MeasuredGroups(data))
    assert gap.comparison.estimate.estimate == pytest.approx(-1)


def test_to_top_up_a_small_group_is_another_look(tmp_path):
    rows = [*graded_rows(range(100)), *graded_rows(range(100, 200), groups=["none"])]
    study = study_of(tmp_path, "uneven", rows)
    assert gate_study(study, 5)["error_rate"] == pytest.approx(0.04)
    study = study_of(tmp_path, "uneven", graded_rows(range(100, 200), groups=GROUPS[1:]))
    assert gate_study(study, 5)["error_rate"] == pytest.approx(0.007, abs=0.001)


def test_a_pass_says_that_a_group_lacks_questions(tmp_path):
    rows = [*graded_rows(range(200)), *graded_rows(range(200, 400), groups=GROUPS[:1])]
    gate = gate_study(study_of(tmp_path, "uneven", rows), 8)
    assert gate["verdict"] == "within" and "says nothing of the rest" in gate["summary"]
