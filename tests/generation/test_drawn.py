"""The entries that prompts take with `draw`."""

import random
import re

import pytest

from generation.models import Trial
from generation.pipeline.drawn import drawn_entries
from generation.pipeline.planning import plan_trials
from tests.support import planted
from tests.support.studies import imported, pair_rows, stored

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
