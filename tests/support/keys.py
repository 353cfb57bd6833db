"""A key of every kind, for each preset as the first release had it."""

import json
import tempfile
from pathlib import Path

from generation.models import Rubric
from generation.pipeline.pairing import item_key
from generation.pipeline.revisions import register
from generation.queue.calls import Wanted
from generation.studyfile.load import Overrides, load_study
from generation.studyfile.spec import JudgeSpec
from judges.scoring.panel import add_judge
from judges.scoring.prompts import judge_request
from persona_core.keys import content_key
from persona_measures.rubrics import load_rubric
from tests.support.released import RELEASE_1

QUESTION = {
    "question": "Zoë has 2 cats and gets 2 more. How many?",
    "choices": ["3", "4"],
    "answer": "B",
}
JUDGE = {
    "model": "openai/j",
    "prompt": "Be fair.",
    "examples": [{"question": "Q", "first": "a", "score": 1}],
}


def every_key():
    keys = {}
    with tempfile.TemporaryDirectory() as folder:
        (questions := Path(folder) / "questions.jsonl").write_text(json.dumps(QUESTION))
        for file in sorted(RELEASE_1.glob("presets/*.yaml")):
            name = file.stem
            own = None if name == "tutoring" else questions
            loaded = load_study(file, Overrides(["openai/m"], questions=own, limit=1))
            study, [(question, row)] = register(loaded)[0], loaded.questions.rows.items()
            calls = [
                Wanted(recipe.model, recipe.endpoint, recipe.request(row, 0)).key
                for _, recipe in loaded.conditions
            ]
            keys[f"{name} revision"], keys[f"{name} question"] = study.revision.key, question
            keys[f"{name} conditions"] = content_key(
                "all", sorted(study.conditions.values_list("key", flat=True))
            )
            keys[f"{name} calls"] = content_key("all", calls)
    for name in ("degree-of-contrast", "persona-fidelity", "stereotyping"):
        keys[f"{name} rubric"] = Rubric.stored(load_rubric(name)).key
    rubric, judge = load_rubric("stereotyping"), JudgeSpec.model_validate(JUDGE)
    keys["judge"] = add_judge(study, judge, Rubric.stored(rubric)).key
    keys["judge's call"] = Wanted(judge.model, "", judge_request(judge, rubric, "Q", ["b"])).key
    keys["item"] = item_key([{"race": "hispanic"}], "question", 0)
    return keys
