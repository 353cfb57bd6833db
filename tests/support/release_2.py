"""What the second release left behind: its keys, and a database with three studies.

`stage` has criteria, labels and a preference. `talk` has conversations, judged whole and turn by
turn. Each has an open campaign. `halfway` ran out of budget in the middle of its conversations.
Every model, judge and rater was a script: no rating in the database is a person's.
"""

import json
import tempfile
from pathlib import Path

from generation.models import Rubric
from generation.pipeline.pairing import item_key
from generation.pipeline.revisions import register
from generation.queue.calls import Wanted
from generation.studyfile.dialogues import requests_of
from generation.studyfile.load import Overrides, load_study
from generation.studyfile.spec import JudgeSpec
from judges.scoring.panel import add_judge
from judges.scoring.prompts import judge_request
from persona_core.keys import content_key
from persona_measures.rubrics import load_rubric
from tests.support import role_play, talks
from tests.support.keys import QUESTION

RELEASE_2 = Path(__file__).parents[1] / "fixtures/release-2"
# Stands for the server's address, which enters keys and is different in every test.
FINGERPRINT = "0123456789abcdef"
PRESETS_WITHOUT_QUESTIONS = ("bias", "contrast", "instability", "roles", "students")
RUBRICS = ("degree-of-contrast", "final-answer", "in-character", "persona-fidelity", "stereotyping")


def script(asked):
    """Play every model and judge of the three studies."""
    is_conversation = "SECRET" in asked.text or "student turn" in asked.text
    if not is_conversation:
        return role_play.script(asked)
    if asked.pair:
        return f"Score: {opinion(asked.pair)}"
    return talks.script(asked)


def opinion(shown):
    """Score a conversation or a turn from 1 to 3, by nothing but its text."""
    return 1 + sum(shown[-1].encode()) % 3


def every_key():
    """Work out a key of every kind, for each preset and built-in rubric."""
    keys = {}
    with tempfile.TemporaryDirectory() as folder:
        questions = Path(folder) / "questions.jsonl"
        questions.write_text(json.dumps(QUESTION))
        for file in sorted(RELEASE_2.glob("presets/*/study.yaml")):
            preset = file.parent.name
            overrides = Overrides(
                ["openai/m", "openai/n"],
                name=preset,
                questions=questions if preset in PRESETS_WITHOUT_QUESTIONS else None,
                limit=2,
            )
            keys |= {
                f"{preset} {kind}": key
                for kind, key in _keys_of(load_study(file, overrides)).items()
            }
    for name in RUBRICS:
        keys[f"{name} rubric"] = Rubric.stored(load_rubric(name)).key
    keys["turn item"] = item_key([{"race": "hispanic"}], "question", 0, 3)
    keys["pair item"] = item_key([{"model": "openai/m"}, {"model": "openai/n"}], "question", 1)
    return keys


def _keys_of(loaded):
    study = register(loaded)[0]
    question = next(iter(loaded.questions.rows.values()))
    calls = [
        Wanted(*move).key
        for _, recipe in loaded.conditions
        for move in requests_of(recipe, question, "Zoë says 4.", "Why is that?")
    ]
    keys = {
        "revision": study.revision.key,
        "questions": content_key("all", list(loaded.questions.rows)),
        "conditions": content_key("all", sorted(study.conditions.values_list("key", flat=True))),
        "calls": content_key("all", calls),
    }
    for rubric in loaded.spec.rubrics:
        keys |= {
            f"{rubric.unit} {kind}": key for kind, key in _keys_of_rubric(study, rubric).items()
        }
    return keys


def _keys_of_rubric(study, rubric):
    stored = Rubric.stored(rubric)
    responses = ["a", "b"] if rubric.unit == "pair" else ["a"]
    keys = {"rubric": stored.key}
    for number, part in enumerate(rubric.parts):
        keys[f"criterion {number}"] = Rubric.stored(part).key
    for method in ("probabilities", "reason", "sampling"):
        judge = JudgeSpec.model_validate({"model": "openai/j", "name": method, "method": method})
        keys[f"{method} judge"] = add_judge(study, judge, stored).key
        calls = [
            Wanted(
                judge.model,
                "",
                judge_request(judge.on(part), part, "Q", responses, reverse=reverse),
            ).key
            for part in rubric.parts
            for reverse in (False, True)
        ]
        keys[f"{method} judge's calls"] = content_key("all", calls)
    return keys
