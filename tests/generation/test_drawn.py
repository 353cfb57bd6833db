"""The entries that prompts take with `draw`."""

import json
import random
import re

import pytest

from generation.models import Trial
from generation.pipeline.drawn import drawn_entries
from generation.pipeline.planning import plan_trials
from generation.queue.states import find_study
from tests.support import planted
from tests.support.round_trip import exported, import_study
from tests.support.studies import imported, pair_rows, run, stored

pytestmark = pytest.mark.django_db(transaction=True)
STUDY = """\
name: names
seed: 7
questions: {file: questions.jsonl}
repeats: 3
factors:
  model: [openai/writer]
  race:
    none: {names: [], towns: [], text: ""}
    black: {names: [Jamal, Keisha, Darnell], towns: [Ames, Bath], text: "TEXT"}
    white: {names: [Emily, Greg], towns: [Cork, Dover, Ely], text: "TEXT"}
prompts:
  solve:
    system: "SYSTEM"
    user: "{{ question.text }}"
group: race
"""
NAME = "<{{ race.names | draw }}>"


def planned(folder, text):
    study = stored(folder, questions=6, text=text)
    plan_trials(study)
    return study


def sent(study):
    """Return, by trial, whatever its request holds between angle brackets."""
    found = {}
    for trial in Trial.objects.current(study).select_related("call"):
        text = " ".join(message["content"] for message in trial.call.request["messages"])
        found[trial.pk] = " · ".join(dict.fromkeys(re.findall(r"<(\w+)>", text)))
    return found


@pytest.mark.parametrize(
    ("system", "level_text"),
    [
        (NAME, ""),
        (f"{NAME} of <{{{{ race.towns | draw }}}}>, yes {NAME}", ""),
        ("{{ race.text }}", NAME),
        ("{{ race.name }}{% if '2' in question.text %}" + NAME + "{% endif %}", ""),
        (NAME + "{% if race.names | draw == 'Greg' %}<{{ race.towns | draw }}>{% endif %}", ""),
    ],
    ids=["one", "several", "in a level", "on some questions", "after another draw"],
)
def test_the_drawn_entries_are_those_that_were_sent(tmp_path, system, level_text):
    study = planned(tmp_path, STUDY.replace("SYSTEM", system).replace("TEXT", level_text))
    entries = drawn_entries(study)
    assert entries.to_dict() == sent(study)
    assert len(entries) == 54 and (entries == "").sum() >= 18 and entries.nunique() >= 4


def test_a_question_may_draw(tmp_path):
    text = STUDY.replace("{file: questions.jsonl}", f'{{texts: ["Describe {NAME}.", "Hello."]}}')
    study = planned(tmp_path, text.replace("SYSTEM", ""))
    entries = drawn_entries(study)
    assert entries.to_dict() == sent(study)
    assert (entries != "").sum() == 6


def test_a_draw_is_seeded_by_the_study_the_repeat_and_the_question(tmp_path):
    study = planned(tmp_path, STUDY.replace("SYSTEM", NAME))
    entries = drawn_entries(study)
    for trial in study.trials.filter(condition__levels__race="black"):
        dice = random.Random(f"7 {trial.repeat} {trial.question.text}")
        assert entries[trial.pk] == dice.choice(["Jamal", "Keisha", "Darnell"])


def test_a_study_that_draws_nothing_has_no_entries(tmp_path):
    assert drawn_entries(planned(tmp_path, planted.NO_JUDGE.replace("are quick", "draw"))) is None
    assert drawn_entries(imported(tmp_path, pair_rows(2), name="other")) is None


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_the_drawn_entries_are_exported_and_come_back(tmp_path, scripted, form):
    scripted(planted.script)
    study = run(stored(tmp_path, questions=3, text=STUDY.replace("SYSTEM", NAME)))
    import_study(exported(study, tmp_path, form), "copy")
    copy = find_study("copy")
    assert drawn_entries(copy).tolist() == drawn_entries(study).tolist()

    lines = (exported(copy, tmp_path / "again") / "responses.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert [row["drawn"] for row in rows] == drawn_entries(study).tolist()
    assert all(row["messages"][0]["content"] == f"<{row['drawn']}>" for row in rows)


def test_a_factor_called_drawn_is_no_drawn_entry(tmp_path):
    rows = [{"question": "Q?", "response": "A.", "drawn": level} for level in ("yes", "no")]
    assert drawn_entries(imported(tmp_path, rows, factors=["drawn"])) is None
