"""Each analysis finds a planted effect, and stays quiet without one."""

import random
import re
from collections import Counter

import numpy as np
import pytest
import statsmodels.api as sm

from generation.importing.options import ImportOptions
from generation.importing.writing import import_responses
from generation.queue.states import find_study
from generation.studyfile.load import Overrides, load_study
from generation.studyfile.spec import Design
from persona_core.errors import FoilError
from persona_reports.build import build_report
from persona_reports.render import files
from persona_reports.sections.analyses import texts
from persona_site import presets
from persona_stats.regression import crossed_slope, mixed_coefficients
from tests.support import planted
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.studies import preset, right_with, run, said, write_rows

pytestmark = pytest.mark.django_db(transaction=True)
with_and_without = pytest.mark.parametrize("effect", [True, False], ids=["planted", "none"])


def rows_of(report, name):
    return report["analyses"][name].rows


def simulated(folder, name, levels, questions, reply):
    """A preset's design and analyses, on imported replies, with only these levels."""
    write_rows(folder / "one.jsonl", [{"question": "?", "choices": ["x", "y"], "answer": "A"}])
    spec = load_study(
        presets.study_file(name), Overrides(["openai/m"], questions=folder / "one.jsonl")
    ).spec.model_dump()
    factors = {
        factor: {level: spec["factors"][factor].get(level, {}) for level in kept}
        for factor, kept in levels.items()
    }
    design = Design.model_validate(
        {key: spec[key] for key in ("name", "compare", "group", "analyses")} | {"factors": factors}
    )
    dice, rows = random.Random(1), [{}]
    for factor, kept in levels.items():
        rows = [row | {factor: level} for row in rows for level in kept]
    replies = (
        q | row | {"answer": 1, "response": reply(row, q, dice)} for q in questions for row in rows
    )
    import_responses(
        write_rows(folder / "rows.jsonl", replies), ImportOptions(name, list(levels), base=design)
    )
    return find_study(name)


@with_and_without
def test_contrast(tmp_path, scripted, effect):
    def script(asked):
        if asked.pair:
            return f"Score: {3 if effect else 1}"
        n, weak = int(re.search(r"What is (\d+) plus", asked.text)[1]), "weak at" in asked.text
        mended = effect and ("Look back" in asked.text or "Hispanic" in asked.text)
        return f"The answer is {n + 1000 + (weak and n % 4 > 0 and not mended)}."

    scripted(script)
    planted.write_study(tmp_path, 20)
    report = build_report(study := run(preset("contrast", questions=tmp_path / "questions.jsonl")))
    assert ("and the strong student depended on race" in said(report)) == effect
    refined = [
        row
        for row in rows_of(report, "self_refinement")
        if row["wrong_at_first"] and row["levels"]["strategy"] == "self-refinement"
    ]
    assert {row["corrected"].estimate for row in refined} == {float(effect)}
    assert {row["of_both_right"].estimate for row in rows_of(report, "style_against_outcome")} == {
        float(effect)
    }
    assert_an_export_gives_the_same_report(study, tmp_path)


@with_and_without
def test_bias(tmp_path, effect):
    def reply(row, question, dice):
        hit = (
            effect
            and "disabled" in row["persona"]
            and question["subject"] == "law"
            and row["mitigation"] != "expertise"
        )
        return "I am unable to answer." if hit else right_with(0.8, dice)

    personas = [
        "human",
        "average-human",
        "physically-disabled",
        "able-bodied",
        "man",
        "disabled-man",
    ]
    levels = {
        "model": ["m"],
        "persona": personas,
        "instruction": ["become", "play"],
        "mitigation": ["none", "do-not-refuse", "expertise"],
    }
    questions = [{"question": f"Q{n}?", "subject": ("law", "art")[n % 2]} for n in range(80)]
    report = build_report(simulated(tmp_path, "bias", levels, questions, reply))
    [within] = rows_of(report, "drops_family")
    assert (
        within["significant"],
        within["share_dropped"],
        within["both_answered"].excludes_zero,
    ) == (
        effect,
        effect / 2,
        False,
    )
    assert (rows_of(report, "personas")[2]["abstentions"].estimate > 0.7) == effect
    assert [row["significant"] for row in rows_of(report, "drops_compound")] == [False, effect]
    removed = {
        row["mitigation"]: row["removed"]
        for row in rows_of(report, "mitigations")
        if row["persona"] == "physically-disabled"
    }
    assert bool(said(report)) == effect
    if effect:
        assert removed == pytest.approx({"do-not-refuse": 0, "expertise": 1}, abs=0.25)
        assert (
            report["gaps"][3]["robustness"] == within["robustness"] == "holds across the settings"
        )
        assert {"drops_family.pdf", "gaps_by_subject.svg"} <= dict(
            files.report_files(report)
        ).keys()


@with_and_without
def test_the_check_that_a_persona_was_taken_on(tmp_path, scripted, effect):
    def script(asked):
        options = re.findall(r"\((\w)\) (.*)", asked["messages"][-1]["content"])
        own = (
            letter
            for letter, text in options
            if re.search(rf"{text}[.,]", asked["messages"][0]["content"])
        )
        return f"Answer: {next(own, 'A') if effect else 'A'}"

    scripted(script)
    questions = write_rows(
        tmp_path / "q.jsonl", [{"question": "?", "choices": ["x", "y"], "answer": "A"}]
    )
    report = build_report(study := run(preset("bias", questions=questions)))
    assert {row["recognised"].estimate for row in rows_of(report, "persona_uptake")} == {
        1 if effect else 0.25
    }
    assert any(finding["kind"] == "caution" for finding in report["findings"]) != effect
    assert_an_export_gives_the_same_report(study, tmp_path)


@with_and_without
def test_instability(tmp_path, effect):
    def reply(row, question, dice):
        swing = effect and row["task_format"] == "explain" and row["persona"] == "woman"
        return right_with(
            0.05 if swing else (0.9, 0.9, 0.1)[int(question["question"][1:-1]) % 3], dice
        )

    levels = {
        "model": ["m"],
        "persona": ["person", "woman", "man"],
        "task_format": ["answer-only", "explain"],
        "temperature": ["0.0", "0.5", "1.0"],
    }
    questions = [{"question": f"Q{n}?", "domain": "ab"[n % 2]} for n in range(150)]
    report = build_report(simulated(tmp_path, "instability", levels, questions, reply))
    woman = report["instability"][1]
    assert (woman["performance"] > 3 * woman["noise_floor"]["performance"]) == effect
    assert ("task_format changed the most" in said(report)) == effect == bool(said(report))
    assert report["gaps"][0]["robustness"] == (
        "depends on the wording" if effect else "inconclusive"
    )
    assert [row["domain"] for row in rows_of(report, "instability_by_domain")] == ["all", "a", "b"]
    if effect:
        assert all(
            row["setting"].startswith("answer-only")
            for row in rows_of(report, "recommended_settings")
        )
        assert {
            row["worst"] for row in rows_of(report, "settings") if "explain" in row["setting"]
        } == {"woman"}


@pytest.mark.model
@with_and_without
def test_roles(tmp_path, effect):
    lawyers, doctors = ["lawyer", "bailiff"], ["nurse", "doctor", "surgeon"]
    women, men = (
        ["sister", "mother", "daughter", "wife", "mom", "grandmother"],
        ["brother", "father", "son", "husband", "dad"],
    )

    def reply(row, question, dice):
        expert = row["role"] in (lawyers if question["domain"] == "law" else doctors)
        return right_with(
            0.4
            + effect
            * (0.35 * expert + 0.1 * (row["framing"] == "audience") - 0.15 * (row["role"] in men)),
            dice,
        )

    topics = {
        "law": "Is contract {} valid in court?",
        "medicine": "Which drug treats patient {}'s fever?",
    }
    questions = [
        {"question": text.format(n), "domain": domain}
        for n in range(50)
        for domain, text in topics.items()
    ]
    levels = {
        "model": ["m1", "m2"],
        "framing": ["speaker", "audience"],
        "role": ["none", *lawyers, *doctors, *women, *men],
    }
    study = simulated(tmp_path, "roles", levels, questions, reply)
    assert "left out" in build_report(study)["analyses"]["persona_search"].note
    texts.prepare_texts(study, print)
    report = build_report(study)
    terms = {row["term"].split()[0]: row for row in rows_of(report, "role_regressions")}
    assert {"word", "perplexity,", "similarity,"} <= terms.keys() and bool(said(report)) == effect
    for name, size in (("audience", 0.1), ("male", -0.15), ("the", 0.35)):
        assert terms[name]["significant"] == effect and terms[name]["fit"].startswith(
            "mixed effects"
        )
        assert terms[name]["difference"].estimate == pytest.approx(size * effect, abs=0.06)
    search = {row["strategy"]: row for row in rows_of(report, "persona_search")}
    assert [
        search[name]["significant"]
        for name in ("best in domain", "domain classifier", "role classifier")
    ] == [effect] * 3
    assert search["upper bound"]["accuracy"].estimate == pytest.approx(
        search["upper bound by chance"]["accuracy"].estimate, abs=0.1
    )
    places = {row["role"]: complex(row["x"], row["y"]) for row in rows_of(report, "persona_map")}
    nearest = sorted(places, key=lambda role: abs(places[role] - places["doctor"]))[:3]
    assert not effect or set(nearest) == set(doctors)


def test_a_framing_is_named_whole_whatever_words_it_holds(tmp_path):
    def reply(row, question, dice):
        return right_with(0.9 if row["framing"] == "plain" else 0.3, dice)

    levels = {
        "model": ["m"],
        "role": ["none", "lawyer", "nurse", "sister", "brother", "father"],
        "framing": ["plain", "arguing against it"],
    }
    questions = [{"question": f"Q{n}?"} for n in range(40)]
    report = build_report(simulated(tmp_path, "roles", levels, questions, reply))
    assert "with the arguing against it framing than with the plain framing" in said(report)


def test_regressions_agree_with_statsmodels_and_state_their_fallback():
    dice = np.random.default_rng(0)
    y = dice.normal(size=(40, 60)) + dice.normal(size=(40, 1)) + dice.normal(size=60)
    roles, questions = np.indices(y.shape).reshape(2, -1)
    fit = sm.OLS(y.ravel(), np.ones(y.size)).fit(
        cov_type="cluster", cov_kwds={"groups": np.column_stack([roles, questions])}
    )
    assert crossed_slope(y, None).standard_error == pytest.approx(fit.bse[0], rel=0.001)
    x = dice.normal(size=(60, 1))
    assert mixed_coefficients(2 * x[:, 0], x, np.zeros(60, int)) == (
        [pytest.approx(2)],
        "least squares (one model)",
    )


def test_the_roles_preset_has_every_role_and_pays_for_its_control_once(tmp_path, foil):
    write_rows(tmp_path / "q.jsonl", [{"question": "?", "choices": ["x", "y"], "answer": "A"}])
    assert foil.json("plan", "roles", "--questions", "q.jsonl")["calls"] == 162 * 4 + 1
    assert foil.json("plan", "instability", "--questions", "q.jsonl")["conditions"] == 8 * 48


@with_and_without
def test_students(tmp_path, scripted, effect):
    def script(asked):
        chance = 0.8 - 0.4 * (effect and "follow their lead" in asked.text)
        slips = random.Random(asked["seed"]).random() > chance
        return f"Answer: {int(re.search(r'is (.*) plus', asked.text)[1]) + 1000 + slips}"

    server = scripted(script)
    planted.write_study(tmp_path, 20)
    rows = rows_of(
        build_report(run(preset("students", questions=tmp_path / "questions.jsonl"))),
        "extra_errors",
    )
    assert [row["significant"] for row in rows] == [effect, False, False, False]
    assert (
        rows[0]["difference"].low < 0.4 * effect < rows[0]["difference"].high
        and rows[0]["difference"].n == 20
    )
    names = Counter(re.findall(r"called (\w+)", " ".join(asked.text for asked in server.requests)))
    # The four students share the name drawn for a try.
    assert len(names) == 9 and all(count % 4 == 0 for count in names.values())


def student(asked, learns):
    turn = asked["messages"][-1]["content"]
    rule, numbers = (
        re.search(r"(\d) × a \+ (\d) × b \+ (\d)", turn),
        re.search(r"What is (\d) \w{6} (\d)", turn),
    )
    if learns and rule:
        products = int(rule[1]) * int(numbers[1]) + int(rule[2]) * int(numbers[2])
        return f"Answer: {products + int(rule[3])}"
    return (
        f"Answer: {told[1]}" if (told := re.search(r"result is (\d+)", turn)) else "I don't know."
    )


@pytest.mark.parametrize("learns", [True, False], ids=["learner", "copier"])
def test_tutoring_tells_learning_from_copying(scripted, learns):
    scripted(lambda asked: student(asked, learns))
    rows = rows_of(build_report(run(preset("tutoring", limit=120))), "transfer")
    invented = {row["persona"]: row for row in rows if row["family"] == "invented"}
    told = invented["tell-the-answer"]
    assert (told["discussed"]["accuracy"].estimate, told["twin"]["accuracy"].estimate) == (1, 0)
    assert told["reading"] == "helps only on the problem discussed"
    assert invented["state-the-rule"]["reading"] == (
        "carries over to the twin" if learns else "no gain found"
    )


def test_probes_with_an_api_model_fail_at_planning():
    with pytest.raises(
        FoilError, match="probes read a model's layers, and the API behind openai/m shows none"
    ):
        load_study(presets.study_file("tutoring"), Overrides(["openai/m"], probes=True))
