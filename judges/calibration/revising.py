"""Improving a judge without fooling oneself: half of the questions are studied, half held out.

`rated` is a study's items and ratings on the judge's criterion. An item's "cluster" is a hash that
stands for its question.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from generation.models import Item, Study
from generation.pipeline.context import question_shown
from generation.studyfile.spec import JudgeExample, JudgeSpec
from judges.models import Judge
from judges.scoring.frames import StudyScores, item_scores
from judges.scoring.panel import add_criterion_judge
from judges.scoring.prompts import with_history
from persona_core.errors import FoilError

MAX_EXAMPLES = 8
_MIN_DISAGREEMENT = 0.5


def held_out(question_key: str) -> bool:
    """Tell whether a question is in the random half that is kept for measuring revised judges."""
    # The key is a hash in hexadecimal, so its last digit is as good as random.
    return int(question_key[-1], 16) % 2 == 1


def largest_disagreements(rated: StudyScores, judge: Judge, most: int = 15) -> list[dict[Any, Any]]:
    """Return the items on which a judge is furthest from the people, but for those held out."""
    judge_scores = item_scores(judge, rated.variant).set_index("item")["score"]
    table = _items_to_study(rated).join(judge_scores, how="inner")
    table["gap"] = rated.scale.difference(table["score"], table["people"]).abs()
    largest = table[table["gap"] >= _MIN_DISAGREEMENT].nlargest(most, "gap")
    return list(largest.rename_axis("item").reset_index().to_dict("records"))


def revise(
    study: Study,
    rated: StudyScores,
    judge: Judge,
    prompt: str,
    example_keys: Sequence[str],
    dropped: Sequence[int] = (),
) -> Judge:
    """Add a new version of a judge, with other instructions and some rated items as examples.

    It keeps the judge's examples, but for those whose numbers, counted from 1, are `dropped`.
    """
    if judge.definition is None:
        raise FoilError("An imported judge has no prompt to revise.")
    kept = _kept_examples(judge, dropped)
    chosen = _examples_from_items(study, rated, judge, example_keys)
    examples = kept + [example for example in chosen if example not in kept]
    if len(examples) > max(MAX_EXAMPLES, len(kept)):
        raise FoilError(
            f"A judge can have at most {MAX_EXAMPLES} examples, "
            f"and this one keeps {len(kept)} already."
        )
    spec = JudgeSpec.model_validate(judge.definition | {"prompt": prompt, "examples": examples})
    if spec == judge.spec:
        raise FoilError("Change the instructions or choose examples, or this is the same judge.")
    return add_criterion_judge(study, spec, judge.rubric, judge.whole_rubric, tuned=True)


def _kept_examples(judge: Judge, dropped: Sequence[int]) -> list[JudgeExample]:
    """Return a judge's examples without the dropped ones, and refuse a number that it lacks."""
    by_number = dict(enumerate(judge.spec.examples, 1))
    for number in dropped:
        if number not in by_number:
            raise FoilError(f"{judge.name} has no example {number}.")
    return [example for number, example in by_number.items() if number not in dropped]


def _examples_from_items(
    study: Study, rated: StudyScores, judge: Judge, item_keys: Sequence[str]
) -> list[JudgeExample]:
    """Make examples of some items, each with the people's answer as its score."""
    peoples_answers = _items_to_study(rated).set_index("key")["people"]
    for key in item_keys:
        if key not in peoples_answers.index:
            raise FoilError(
                f"The item '{key}' cannot be an example: it is held out, or has no human rating."
            )
    rubric = judge.rubric.spec
    examples = []
    for item in Item.objects.filter(study=study, key__in=item_keys).with_texts().order_by("key"):
        question = question_shown(study.design, rubric, item)
        question, responses = with_history(question, item.responses)
        example = JudgeExample(
            question=question,
            first=str(responses[0]),
            second=str(responses[1]) if item.second else None,
            score=rubric.scale.to_cell(rubric.scale.answer_of(peoples_answers[item.key])),
            # A judge has a `whole` rubric only if that has several criteria.
            criterion=rubric.criterion_name if judge.whole_id else "",
        )
        examples.append(example)
    return examples


def _items_to_study(rated: StudyScores) -> pd.DataFrame:
    """Return the rated items that are not held out, each with the people's answer."""
    table = rated.items[["key", "group", "cluster"]].join(rated.by_item().dropna(), how="inner")
    is_held_out = table["cluster"].map(held_out).astype(bool)
    return table[~is_held_out]
