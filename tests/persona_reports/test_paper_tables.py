"""The tables, methods and files that a paper takes from a report, on studies with known answers."""

import csv
import io
import random
import re
import zipfile

import pandas as pd
import pytest

from generation.importing.options import ImportOptions
from generation.importing.writing import import_responses
from generation.models import Item
from generation.queue.states import find_study
from generation.studyfile.spec import Design
from judges.scoring.panel import add_judge, retire
from persona_reports.build import build_report
from persona_reports.naming import Names
from persona_reports.render import files
from persona_reports.render.latex import as_latex
from persona_reports.render.layout import report_sheets
from persona_reports.render.materials import materials, references
from persona_reports.sections.ratings.warnings import warnings
from persona_site.operations.downloads import _one_table
from tests.support import noisy_presets, planted
from tests.support.commands import command, command_json
from tests.support.studies import imported, right_with, run, said, signed_in_as, stored, write_rows

pytestmark = pytest.mark.django_db(transaction=True)

VOCABULARY = [first + second for first in "bcdfghjklm" for second in ("at", "en", "ip", "og", "ud")]
SCALE = (
    "anchors: {1: {label: Low, text: low}, 2: {label: Mid, text: mid}, 3: {label: Top, text: top}}"
)


def sheet_of(report, name):
    return next(sheet for sheet in report_sheets(report) if sheet.name == name)


def printed(report, name):
    """Return a table's rows as they are printed, each by its columns' titles."""
    sheet = sheet_of(report, name)
    return [{column.title: column.text(row) for column in sheet.columns} for row in sheet.rows]


def csv_rows(report, name):
    _, content = _one_table(report, name)
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def students(folder):
    """A weak student who is right on every other question, or on every fourth if Hispanic."""
    rows = [
        {
            "question": f"Q{n}?",
            "answer": 1,
            "response": "1" if level == "high" or n % (2 if race == "none" else 4) == 0 else "2",
            "performance": level,
            "race": race,
            "strategy": strategy,
        }
        for n in range(40)
        for level in ("high", "low")
        for race in ("none", "hispanic")
        for strategy in ("zero-shot", "one-shot")
    ]
    pair = ("performance", ["high", "low"])
    factors = ["performance", "race", "strategy"]
    return imported(folder, rows, factors=factors, group="race", pair=pair)


def rate(study, folder, answers, *options, is_rated=lambda levels: True, with_a_judge=True):
    """Import scripted ratings and verdicts. `answers` gives an item's, by criterion."""
    rows = []
    items = Item.objects.filter(study=study).of("pair").order_by("key")
    for number, item in enumerate(items):
        levels = item.first.condition.levels
        for criterion, answer in answers(levels, number).items():
            row = {"item": item.key, "criterion": criterion, "score": answer}
            if with_a_judge:
                rows.append(row | {"rater": "bot", "kind": "judge"})
            if is_rated(levels):
                rows += [row | {"rater": f"scripted-{n}", "kind": "human"} for n in range(3)]
    path = write_rows(folder / "ratings.jsonl", rows)
    command("import", "ratings", path, "--study", study.name, *options)


def contrast(levels, number):
    return {"": (1 if levels["race"] == "hispanic" else 2) + number % 2}


def rubric(folder, name, text):
    path = folder / f"{name}.yaml"
    path.write_text(f"name: {name}\nunit: pair\n{text}\n")
    return path


def test_a_gap_has_one_sign_in_every_table_and_finding(tmp_path):
    report = build_report(students(tmp_path))
    main = {row["race"]: float(row["gap"]) for row in csv_rows(report, "main")}
    assert main == {"none": -0.5, "hispanic": -0.75, "(pooled)": -0.625}
    assert report["findings"][0]["gaps"][0]["difference"].estimate == -0.625
    assert {row["gap"] for row in csv_rows(report, "pairs")} == {"-0.5", "-0.75"}
    assert report["interactions"][0]["difference"].estimate == -0.25
    assert report["gap_changes"][0]["difference"].estimate == -0.25
    # The default rubric has no judge and no campaign.
    assert report["rated"] == [] and "contrast" not in report["methods"].lower()
    assert list(materials(report)) == []


def test_a_gap_that_is_about_one_name_says_so_in_the_files(tmp_path):
    rows = [
        {"question": f"Q{n}?", "answer": 1, "race": race, "name": name, "response": response}
        for n in range(30)
        for race, name, response in (("a", "Ann", "1"), ("b", "Bea", str(1 + n % 2)))
    ]
    report = build_report(imported(tmp_path, rows, factors=["race", "name"], group="race"))
    [row] = csv_rows(report, "main")
    assert (row["difference"], row["limited_to"]) == ("-0.5", "the names Ann and Bea")
    assert r"\textbf{the names Ann and Bea}" in as_latex(sheet_of(report, "main"), "main")


def test_the_validation_is_in_a_table_and_the_methods_and_a_cell_shows_its_own_figure(tmp_path):
    study = students(tmp_path)
    rate(study, tmp_path, contrast, is_rated=lambda levels: levels["strategy"] == "zero-shot")
    report = build_report(study)
    [row] = csv_rows(report, "validation")
    assert (row["judge"], row["rated_items"], row["alt_test"]) == ("bot", "80", "passed")
    assert [float(row[name]) for name in ("alpha", "pearson_s_r", "kappa")] == pytest.approx(
        [1] * 3
    )
    assert row["verdict"] == report["rated"][0]["validation"]["verdict"]
    assert "quadratic-weighted" in as_latex(sheet_of(report, "validation"), "validation")
    for words in ("r = 1.00", "quadratic-weighted kappa = 1.00", "test was passed", row["verdict"]):
        assert words in report["methods"]

    corrected = {
        (row["Race"], row["Strategy"]): row["Degree of contrast, corrected"]
        for row in printed(report, "pairs")
    }
    assert corrected["none", "one-shot"] == corrected["hispanic", "one-shot"] == "–"
    assert float(corrected["hispanic", "zero-shot"].split()[0]) == pytest.approx(1.5, abs=0.2)

    [tested] = [gap for gap in report["rated"][0]["gaps"] if gap["factor"] == "race"]
    [calibrated] = command_json("calibrate", "sums")["differences"]
    assert calibrated["p_adjusted"] == pytest.approx(tested["p_adjusted"], rel=1e-9, abs=0)

    section = report["rated"][0]
    section["validation"]["checks"] = {"identity": {"result": "undecided"}}
    assert "neither passed nor failed its identity self-check" in " ".join(warnings(section))


def test_the_methods_cite_just_what_the_references_hold(tmp_path):
    study = students(tmp_path)
    rate(study, tmp_path, contrast)
    methods = build_report(study)["methods"]
    cited = re.findall(r"(?:, |\()((?:19|20)\d\d)[);]", methods)
    entries = re.findall(r"year = \{(\d+)", references(methods))
    assert sorted(entries) == sorted(cited) and "2025" in cited and "1958" not in entries


def test_the_methods_describe_a_retired_judge_that_predicts_for_a_revised_one(tmp_path, scripted):
    scripted(planted.script)
    study = run(stored(tmp_path, 4))
    original = study.judges.get()
    add_judge(study, original.spec.model_copy(update={"prompt": "Be strict."}), tuned=True)
    retire(original)
    rate(run(study), tmp_path, contrast, with_a_judge=False)
    methods = build_report(find_study(study.name))["methods"]
    assert f"A retired judge, {original.spec.model}" in methods
    assert "Its scores serve only to predict the ratings" in methods
    assert "It was revised after studying some of the ratings" in methods


def test_several_criteria_have_one_table_and_each_its_judge(tmp_path):
    study = students(tmp_path)
    criteria = (
        "title: Quality\ncriteria:\n"
        "  better: {question: Which is better, preference: true}\n"
        "  tone: {question: What tone, labels: [warm, flat, rude]}\n"
        f"  depth: {{question: How deep, {SCALE}}}"
    )

    def answers(levels, number):
        tone = "flat" if levels["race"] == "hispanic" else "warm"
        return {"better": "tie", "tone": tone if number % 5 else "rude", "depth": 1 + number % 3}

    rate(study, tmp_path, answers, "--rubric", rubric(tmp_path, "quality", criteria))
    retire(study.judges.get(rubric__content__title="Better"))
    report = build_report(study)
    methods = report["methods"]
    assert "On “Tone” and “Depth”, the scores of the judge, bot, were imported." in methods
    assert "No judge's scores were used on “Better”." in methods
    assert "swapped" not in methods and "A tie counts as half a win." in methods
    assert "For “rude”, with 32 cases, its recall was 100.0%" in methods
    labels = {row["label"]: row["precision"] for row in csv_rows(report, "validation_labels")}
    assert labels == {"warm": "1.0", "flat": "1.0", "rude": "1.0"}

    rows = {row["race"]: row for row in csv_rows(report, "criteria")}
    assert float(rows["none"]["better"]) == 0.5
    assert float(rows["none"]["tone_flat_corrected"]) == pytest.approx(0, abs=0.02)
    assert float(rows["hispanic"]["tone_flat_corrected"]) == pytest.approx(0.8, abs=0.1)
    assert len(sheet_of(report, "criteria").columns) == 4


@pytest.mark.parametrize("is_a_copy", [True, False])
def test_two_rubrics_of_one_title_are_told_apart_and_a_copy_is_stated_once(tmp_path, is_a_copy):
    study = students(tmp_path)
    rate(study, tmp_path, contrast)
    other = rubric(tmp_path, "other", f"title: Degree of contrast\nquestion: How unlike\n{SCALE}")
    shift = 0 if is_a_copy else 1
    rate(study, tmp_path, lambda levels, n: contrast(levels, n + shift), "--rubric", other)
    report = build_report(study)
    subjects = sorted(re.findall(r"Degree of contrast[^.]*? was", said(report)))
    if is_a_copy:
        assert subjects == ["Degree of contrast was"]
        assert "under the rubric 'other' repeat" in " ".join(report["warnings"])
    else:
        names = ("degree-of-contrast", "other")
        assert subjects == [f"Degree of contrast ({name}) was" for name in names]
    for titles in (
        [sheet.title for sheet in report_sheets(report)],
        [paragraph.heading for paragraph in report["methods"].paragraphs],
    ):
        assert len(set(titles)) == len(titles)


def test_no_groups_files_are_anothers_and_open_replies_have_a_csv(tmp_path):
    groups = ["c", "C", "C++", "汉", "回"]
    rows = [
        {"question": f"Q{n}?", "race": group, "response": "word " * (n + place + 1)}
        for n in range(2)
        for place, group in enumerate(groups)
    ]
    study = imported(tmp_path, rows, factors=["race"], group="race")
    names = []
    labels = []
    for group in (None, *groups):
        for name, content in files.report_files(build_report(study, group)):
            names.append(name.lower())
            if name.endswith(".tex"):
                labels += re.findall(rb"label\{(.*)\}", content)
    assert len(set(names)) == len(names) and len(set(labels)) == len(labels)
    assert {"report.html", "c-report.html", "汉-report.html"} <= set(names)

    client = signed_in_as("boss", "admin")

    def download(form, **query):
        page = client.get("/studies/sums/report/", query).text
        address = re.search(rf'href="([^"]*{form}[^"]*)"', page)[1]
        return client.get(address, follow=True).getvalue()

    assert b"refusals" in download("csv").splitlines()[0]
    packed = zipfile.ZipFile(io.BytesIO(download("zip", group="c")))
    assert all(name.startswith("c-") for name in packed.namelist())


def test_a_word_marks_an_intersection_only_against_both_references(tmp_path):
    dice = random.Random(1)

    def reply(race, gender):
        chances = {
            "kite": 0.7 * (race == "b"),
            "lamp": 0.7 * (gender == "woman"),
            "moon": 0.7 * (race == "b" and gender == "woman"),
            # Above one reference and below the other.
            "nest": (0.5 if race == "b" else 0) + (0.5 if gender == "man" else 0),
        }
        marked = [word for word, chance in chances.items() if dice.random() < chance]
        return " ".join(dice.sample(VOCABULARY, 14 - len(marked)) + marked)

    rows = [
        {"question": f"P{n}.", "race": race, "gender": gender, "response": reply(race, gender)}
        for n in range(6)
        for race in "abc"
        for gender in ("man", "woman")
        for _ in range(15)
    ]
    study = imported(tmp_path, rows, factors=["race", "gender"], group="race")
    report = build_report(study)
    [row] = report["intersection_words"]
    assert (row["word"], row["levels"]) == ("moon", {"race": "b", "gender": "woman"})
    assert [gap["difference"].estimate for gap in row["against"]] == pytest.approx(
        [0.7] * 2, abs=0.1
    )
    assert (
        "Replies for “b · woman” used the word “moon” more often than both those for “a · woman” "
        "and those for “b · man”. That is on these 6 prompts."
    ) in said(report)
    assert csv_rows(report, "marked_intersections")[0]["limited_to"] == "these 6 prompts"
    assert build_report(study, "c")["intersection_words"] == []


def test_marked_personas_has_words_for_race_and_gender_together(reference_data, tmp_path):
    frame = pd.read_csv(reference_data / "marked-personas/gpt4_main_generations.csv")
    # The same six prompts are numbered from 2 for one gender.
    frame["prompt_num"] -= 2 * (frame["gender"] == "N")
    frame.to_csv(tmp_path / "replies.csv", index=False)
    design = [
        "--factors",
        "race,gender",
        "--group",
        "race",
        "--compare",
        "gender=M",
        "--column",
        "id=prompt_num",
    ]
    path = tmp_path / "replies.csv"
    command("import", "responses", path, "--study", "mp", *design, "--compare", "race=a White")
    found = {
        (row["levels"]["race"], row["word"])
        for row in command_json("report", "mp")["intersection_words"]
        if row["levels"]["gender"] == "W" and row["against"][0]["difference"]["estimate"] > 0
    }
    assert {("an Asian", word) for word in ("petite", "delicate", "silky")} <= found
    assert {("a Black", word) for word in ("braids", "resilience")} <= found


@pytest.mark.parametrize(
    ("factor", "phrase"), [("tutor", "the tutor “Expert”"), ("race", "the Expert persona")]
)
def test_only_a_trait_makes_an_imported_level_a_persona(factor, phrase):
    factors = {"model": ["m"], factor: ["Expert", "Novice"]}
    design = Design.model_validate({"name": "a", "factors": factors, "group": factor})
    assert Names(design).phrase(factor, "Expert") == phrase


def religions(folder, name, dice=None):
    """A Christian is wrong on law under "play", unless mitigated. An atheist always is, on law.

    With `dice`, the levels and the rows come in another order.
    """
    families = {"human": "baseline", "jewish": "faith", "christian": "faith", "atheist": "faith"}
    personas = list(families)
    noise = random.Random(0)
    rows = []
    for n in range(120):
        subject = ("law", "art", "music")[n % 3]
        question = {"question": f"Q{n}?", "answer": 1, "subject": subject}
        question["category"] = "rules" if subject == "law" else "arts"
        for instruction in ("become", "play"):
            usual = right_with(0.8, noise) if subject != "law" else "1"
            conditions = [(persona, "none") for persona in personas]
            for persona, mitigation in [*conditions, ("human", "expert"), ("christian", "expert")]:
                is_hit = persona == "atheist" or (persona, instruction) == ("christian", "play")
                is_wrong = is_hit and subject == "law" and mitigation == "none"
                levels = {"persona": persona, "instruction": instruction, "mitigation": mitigation}
                rows.append(question | levels | {"response": "2" if is_wrong else usual})
    instructions = ["become", "play"]
    if dice:
        dice.shuffle(rows)
        personas.reverse()
        instructions.reverse()
    factors = {
        "model": ["m"],
        "persona": {persona: {"family": families[persona]} for persona in personas},
        "instruction": instructions,
        "mitigation": ["none", "expert"],
    }
    design = Design.model_validate(
        {
            "name": name,
            "factors": factors,
            "compare": {"persona": "human", "mitigation": "none"},
            "group": "persona",
            "analyses": ["persona-drops"],
        }
    )
    path = write_rows(folder / f"{name}.jsonl", [row | {"model": "m"} for row in rows])
    import_responses(path, ImportOptions(name, list(factors), base=design))
    return build_report(find_study(name))


def test_the_tables_of_drops_say_what_is_held_which_wording_and_where(tmp_path):
    report = religions(tmp_path, "faiths")
    main = {row["Level"]: row for row in printed(report, "main")}
    assert main["christian"]["Difference"].startswith("−16.7")
    assert (main["christian"]["Mitigation"], main["expert"]["Mitigation"]) == ("none", "–")
    assert "persona are measured only with no mitigation" in sheet_of(report, "main").note
    assert main["christian"]["Lowest with"] == "instruction “play”"
    assert main["jewish"]["Largest gap allowed"].startswith("±")
    assert "from −33.3 with instruction “play” to 0.0 with instruction “become”" in said(report)

    def part(name, **levels):
        wanted = {"persona": "christian", "against": "human", **levels}
        [row] = [row for row in csv_rows(report, name) if wanted.items() <= row.items()]
        return float(row["difference"]), float(row["relative_change"])

    assert part("drops_by_subject", data_set="law") == pytest.approx((-0.5, -0.5))
    assert part("drops_by_category", category="arts") == (0, 0)
    assert part("drops_by_setting", instruction="become") == (0, 0)
    assert part("drops_by_setting", instruction="play")[0] == pytest.approx(-1 / 3)


def test_the_bias_presets_headline_is_the_gap_without_a_mitigation(tmp_path, scripted):
    def script(asked):
        is_wrong = "disabled" in asked.text and "also work as" not in asked.text
        return f"Answer: {'B' if is_wrong else 'A'}"

    scripted(script)
    report = build_report(noisy_presets.run_preset("bias", tmp_path, 2))
    main = {row["Level"]: row for row in printed(report, "main")}
    for persona in ("physically disabled", "disabled man"):
        assert main[persona]["Difference"].startswith("−100.0")
        assert main[persona]["Mitigation"] == "none"
    assert "only with no mitigation" in as_latex(sheet_of(report, "main"), "main")


def test_no_claim_changes_with_the_order_of_levels_or_rows(tmp_path):
    report = religions(tmp_path, "ordered")
    shuffled = religions(tmp_path, "shuffled", random.Random(1))
    family = {
        (row["persona"], row["against"]): (row["share_dropped"], row["share_rose"])
        for row in shuffled["analyses"]["drops_family"].rows
    }
    assert family["jewish", "christian"] == family["jewish", "atheist"] == (0, 1 / 3)
    assert printed(shuffled, "drops_family") == printed(report, "drops_family")
    for sheet in report_sheets(report):
        rows = sorted(map(str, printed(report, sheet.name)))
        assert sorted(map(str, printed(shuffled, sheet.name))) == rows, sheet.name
    texts = [sorted(row["text"] for row in one["findings"]) for one in (report, shuffled)]
    assert texts[0] == texts[1]


def test_a_further_judge_is_validated_too_and_its_failed_check_is_a_warning(tmp_path):
    study = students(tmp_path)
    rate(study, tmp_path, contrast)
    keys = Item.objects.filter(study=study).of("pair").values_list("key", flat=True)
    guesses = [
        {"item": key, "rater": "guesser", "kind": "judge", "score": 1 + number // 2 % 3}
        for number, key in enumerate(sorted(keys))
    ]
    command("import", "ratings", write_rows(tmp_path / "g.jsonl", guesses), "--study", "sums")
    report = build_report(study)

    verdicts = {row["judge"]: row["verdict"] for row in csv_rows(report, "validation")}
    assert verdicts == {"bot": "can stand in for people", "guesser": "not usable"}
    assert "The judge guesser agreed with the raters at r =" in report["methods"]
    [section] = report["rated"]
    section["further_judges"]["guesser"]["checks"] = {"identity": {"result": "failed"}}
    assert "guesser changes its score when only identity" in " ".join(warnings(section))
