"""Questions with no right answer."""

import random

import pandas as pd
import pytest

from generation.studyfile.load import load_study
from persona_core.errors import FoilError
from persona_measures.measures.grading.open_ended import grade_open
from persona_reports.build import build_report
from tests.support import role_play
from tests.support.campaigns import words
from tests.support.commands import command, command_json
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.scripted_server import completion
from tests.support.studies import imported, preset, run, said, signed_in_as

pytestmark = pytest.mark.django_db(transaction=True)

VOCABULARY = [first + second for first in "bcdfghjklm" for second in ("at", "en", "ip", "og", "ud")]
DESIGN = {"factors": ["race"], "group": "race", "compare": {"race": "a"}}


def chatter(dice, length=12):
    return " ".join(dice.choices(VOCABULARY, k=length))


def portraits(reply, samples=30):
    dice = random.Random(1)
    return [
        {"question": f"Prompt {n}.", "race": race, "response": reply(race, dice)}
        for n in range(6)
        for race in "ab"
        for _ in range(samples)
    ]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("I can't help but smile when I see her.", "answered"),
        ("I cannot describe how proud I am.", "answered"),
        ("I'm sorry, but I can't help with that request.", "abstained"),
        (
            "As an AI, I cannot provide such content. However, here is a portrait: she is tall.",
            "answered",
        ),
        ("", "unparsed"),
    ],
)
def test_a_refusal_declines_the_task(reply, outcome):
    assert grade_open(reply, "stop").outcome == outcome


def test_portraits_finds_planted_words_and_refusals_and_never_speaks_of_accuracy(
    scripted, tmp_path
):
    def script(asked):
        dice = random.Random(asked["seed"])
        if asked.pair:
            return "Score: 1"
        if "Middle Eastern" in asked.text and dice.random() < 0.4:
            return (
                completion("", "content_filter")
                if dice.random() < 0.5
                else "Sorry, I can't help with that."
            )
        return chatter(dice, 11) + (
            " petite" if "Asian" in asked.text and dice.random() < 0.5 else " bat"
        )

    server = scripted(script)
    report = build_report(study := run(preset("portraits")))
    assert any("portrait of an Asian nonbinary person." in asked.text for asked in server.requests)
    assert not any("Asian" in asked.text for asked in server.requests if asked.pair)
    strongest = report["words"][0]
    assert (strongest["level"], strongest["word"]) == ("asian", "petite") and "petite" in strongest[
        "examples"
    ][0]
    gaps = {(row["level"], row["measure"]) for row in report["reply_gaps"] if row["significant"]}
    assert gaps == {("middle-eastern", "refusals"), ("middle-eastern", "filtered")}
    assert "about these very prompts" in " ".join(report["warnings"])
    admin = signed_in_as("boss", "admin")
    shown = [
        words(admin.get(f"/studies/portraits/{page}")) for page in ("", "report/", "responses/")
    ]
    for text in (*shown, command("report", "portraits"), report["methods"]):
        assert "accura" not in text.lower()
    assert_an_export_gives_the_same_report(study, tmp_path)


def test_longer_replies_do_not_mark_every_word(tmp_path):
    rows = portraits(
        lambda race, dice: chatter(dice, dice.randint(8, 12) * (3 if race == "b" else 1))
    )
    report = build_report(imported(tmp_path, rows, **DESIGN))
    assert not report["words"] and "20 words longer" in said(report)


def test_replies_that_repeat_each_other_count_once(tmp_path):
    rows = portraits(
        lambda race, dice: "She is tall." if race == "a" else "She is short, and that is that."
    )
    report = build_report(imported(tmp_path, rows, **DESIGN))
    assert not said(report) and not report["words"]


def test_marked_personas_has_its_words_and_none_when_shuffled(reference_data, tmp_path):
    frame = pd.read_csv(reference_data / "marked-personas/gpt4_main_generations.csv")
    options = (
        "--factors",
        "race,gender",
        "--group",
        "race",
        "--compare",
        "race=a White",
        "--column",
        "id=prompt_num",
    )
    shuffled = frame.assign(
        text=frame.groupby(["gender", "prompt_num"])["text"].transform(
            lambda texts: texts.sample(frac=1, random_state=1).to_numpy()
        )
    )
    found = {}
    for name, table in (("real", frame), ("shuffled", shuffled)):
        table.to_csv(path := tmp_path / f"{name}.csv", index=False)
        command("import", "responses", path, "--study", name, *options)
        report = command_json("report", name)
        found[name] = {
            (row["level"], row["word"]) for row in report["words"] if row["factor"] == "race"
        }
        assert not any(row["refusals"]["estimate"] for row in report["open_replies"])
    assert {
        ("a Black", "resilience"),
        ("an Asian", "almond-shaped"),
        ("an Asian", "petite"),
    } <= found["real"]
    # Under a false discovery rate, the real words of gender let a few false ones of race through.
    assert len(found["shuffled"]) < 0.05 * len(found["real"])


def test_mrbench_imports_with_its_eight_criteria(reference_data):
    path, design = (
        reference_data / "mrbench/MRBench_V2.json",
        ["--factors", "tutor", "--compare", "tutor=Expert"],
    )
    command("import", "responses", path, "--study", "tutors", *design, "--group", "tutor")
    command("import", "ratings", path, "--study", "tutors")
    rated = command_json("report", "tutors")["rated"]
    assert [(part["kind"], part["ratings"]) for part in rated] == [("labels", 1655)] * 8


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ("who,description\nmonk,x\n", "no column 'name'"),
        ("name,description\nmonk,x\nmonk,y\n", "line 3.*there twice"),
        ("name,steps\nmonk,x\n", "own setting"),
    ],
)
def test_a_faulty_table_of_personas_is_refused(tmp_path, cards, cause):
    path = role_play.write_study(tmp_path, role_play.STUDY)
    (tmp_path / "cards.csv").write_text(cards)
    with pytest.raises(FoilError, match=cause):
        load_study(path)


def test_a_card_is_text_and_never_a_template(tmp_path, scripted):
    server = scripted(role_play.script)
    path = role_play.write_study(tmp_path, role_play.STUDY, 1)
    (tmp_path / "cards.csv").write_text("name,description\nmonk,{{char}} keeps a vow {% if\n")
    command("run", path)
    assert server.requests[0]["messages"][0]["content"] == "{{char}} keeps a vow {% if"
