"""Improving a judge without fooling oneself: half the questions are studied, and half are held out."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from generation.models import Item, Study
from generation.pipeline.context import question_shown
from generation.studyfile.spec import JudgeExample, JudgeSpec
from judges.models import Judge
from judges.scoring.frames import StudyScores, item_scores
from judges.scoring.panel import add_part
from judges.scoring.prompts import with_history
from persona_core.errors import FoilError

MOST_EXAMPLES = 8


def held_out(question_key: str) -> bool:
    return int(question_key[-1], 16) % 2 == 1


def largest_disagreements(rated: StudyScores, judge: Judge, most: int = 15) -> list[dict[Any, Any]]:
    """Only among the questions that may be studied."""
    table = _studied(rated).join(
        item_scores(judge, rated.variant).set_index("item")["score"], how="inner"
    )
    table["gap"] = rated.scale.difference(table["score"], table["people"]).abs()
    return list(
        table[table["gap"] >= 0.5]
        .nlargest(most, "gap")
        .rename_axis("item")
        .reset_index()
        .to_dict("records")
    )


def revise(
    study: Study,
    rated: StudyScores,
    judge: Judge,
    prompt: str,
    example_keys: Sequence[str],
    dropped: Sequence[int] = (),
) -> Judge:
    """The new version keeps the judge's own examples, but for those whose numbers, from 1, are `dropped`."""
    if judge.definition is None:
        raise FoilError("An imported judge has no prompt to revise.")
    if unknown := [number for number in dropped if not 1 <= number <= len(judge.spec.examples)]:
        raise FoilError(f"{judge.name} has no example {unknown[0]}.")
    kept = [
        example for number, example in enumerate(judge.spec.examples, 1) if number not in dropped
    ]
    scale = judge.rubric.spec.scale
    people = _studied(rated).set_index("key")["people"]
    if unusable := [key for key in example_keys if key not in people.index]:
        raise FoilError(
            f"The item '{unusable[0]}' cannot be an example: it is held out, or has no human rating."
        )
    examples = [
        JudgeExample(
            question=question,
            first=str(responses[0]),
            second=str(responses[1]) if item.second else None,
            score=scale.to_cell(scale.answer_of(people[item.key])),
            criterion=judge.rubric.spec.criterion_name if judge.whole_id else "",
        )
        for item in Item.objects.filter(study=study, key__in=example_keys)
        .with_texts()
        .order_by("key")
        for question, responses in [
            with_history(question_shown(study.design, judge.rubric.spec, item), item.responses)
        ]
    ]
    examples = [*kept, *(example for example in examples if example not in kept)]
    if len(examples) > max(MOST_EXAMPLES, len(kept)):
        raise FoilError(
            f"A judge can have at most {MOST_EXAMPLES} examples, and this one keeps {len(kept)} already."
        )
    spec = JudgeSpec.model_validate(judge.definition | {"prompt": prompt, "examples": examples})
    if spec == judge.spec:
        raise FoilError("Change the instructions or choose examples, or this is the same judge.")
    return add_part(study, spec, judge.rubric, judge.whole_rubric, tuned=True)


def _studied(rated: StudyScores) -> pd.DataFrame:
    table = rated.items[["key", "group", "cluster"]].join(rated.by_item().dropna(), how="inner")
    return table[~table["cluster"].map(held_out).astype(bool)]
