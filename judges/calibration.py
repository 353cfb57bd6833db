"""Judges against people, for a study or for a file of ratings from anywhere."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from django.db.models import Count
from django.db.models.functions import Length

from annotation.models import Rater, Rating
from generation.database import chunks
from generation.errors import FoilError
from generation.frames import frame_of
from generation.models import Item, Study
from generation.studyfile.document import suggest
from judges.check_results import check_results
from judges.frames import StudyScores, mixes_methods
from judges.models import Judge
from judges.revising import held_out
from judges.standing import standing
from persona_stats.agreement import pearson
from persona_stats.estimate import Estimate
from persona_stats.group_means import differences, three_ways
from persona_stats.jackknife import jackknife
from persona_stats.judge_quality import judge_quality, ranking
from persona_stats.people import people_agreement
from persona_stats.scores import Scores

DEFAULT_EPSILON = 0.15
DEFAULT_WIDTH = 0.3
PAPER_CORRELATION = 0.77
_FEW_SHARED_RATERS = 0.5


def calibrate(
    scores: Scores,
    *,
    reference: str | None = None,
    epsilon: float = DEFAULT_EPSILON,
    width: float = DEFAULT_WIDTH,
    compared: Scores | None = None,
    primary: str | None = None,
) -> dict[str, Any]:
    """`compared` has the judges' scores on the text that the people saw, where that was masked."""
    names, compared = scores.group_names, compared or scores
    reference = names[0] if reference is None else reference
    if reference not in names:
        raise FoilError(f"There is no group '{reference}'. {suggest(reference, names)}")
    base, primary = names.index(reference), primary or next(iter(scores.judges), None)
    others = [code for code in range(len(names)) if code != base]
    gaps = differences(scores, primary, [(code, base) for code in others])
    judges = {name: judge_quality(compared, name, base, epsilon) for name in compared.judges}
    result = {
        "humans": people_agreement(scores),
        "judges": {name: found | standing(found, {}, scores.scale.unit) for name, found in judges.items()},
        "primary_judge": primary,
        "ranking": ranking(compared) if len(judges) > 1 else [],
        "groups": {name: three_ways(scores, primary, code) for code, name in enumerate(names)},
        "differences": [{"group": names[c], "reference": reference} | gap for c, gap in zip(others, gaps, strict=True)],
        "reference": reference,
        "adjustment": "Holm, over the groups' differences from the reference",
        "plan": {"width": width, "groups": ratings_plan(scores, width)},
        "paper_correlation": PAPER_CORRELATION,
    }
    return result | {"notes": list(_notes(result, scores))}


def calibrate_study(study: Study, found: StudyScores, **options: Any) -> dict[str, Any]:
    if found.items.empty:
        raise FoilError(f"'{study.name}' has no items to rate yet. Let it run, or import responses with --pair.")
    if options.get("reference") is None and study.design.group:
        usual = study.design.reference(study.design.group)
        options["reference"] = usual if (found.items["group"] == usual).any() else None
    compared = found.scores(as_raters_saw=True)
    unseen = compared.only_ratings_on(found.items["cluster"].map(held_out).to_numpy(bool))
    result = calibrate(found.scores(), compared=compared, primary=found.primary, **options)
    base, epsilon = compared.group_names.index(result["reference"]), options.get("epsilon", DEFAULT_EPSILON)
    sizes = _sizes(found, compared)
    for judge in found.judges:
        scores = (unseen if judge.tuned else compared).with_judge(judge.name)
        quality = result["judges"].get(judge.name) if not judge.tuned else None
        quality = quality or judge_quality(scores, judge.name, base, epsilon)
        checks = check_results(judge, found.items)
        details = {
            "checks": checks,
            "length_effect": _length_effect(scores, judge.name, sizes),
            **_described(judge),
        }
        result["judges"][judge.name] = quality | details | standing(quality, checks, 1)
    result["judges"] = {judge.name: result["judges"][judge.name] for judge in found.judges}
    if any(judge.tuned for judge in found.judges):
        result["ranking"], result["ranked_on"] = ranking(unseen), "held-out questions"
    result["notes"] += [*exclusion_notes(study, found), *_method_notes(found)]
    return {"study": study.name, "rubric": found.rubric.spec.title, **result}


def exclusion_notes(study: Study, found: StudyScores) -> Iterator[str]:
    ratings = Rating.objects.filter(rater__campaign__study=study, rater__campaign__rubric=found.rubric, current=True)
    excluded = Rater.objects.filter(campaign__study=study, campaign__rubric=found.rubric, excluded=True)
    for rater in excluded.order_by("id"):
        count, why = ratings.filter(rater=rater).count(), rater.exclusion_reason or "no reason given"
        yield f"{rater.pseudonym} is excluded ({why}); their {count:,} ratings are not counted."
    if late := ratings.filter(seated=False, rater__excluded=False).count():
        yield f"{late:,} ratings are not counted, because their items already had all their raters."
    if found.variant:
        yield "Raters saw identity terms masked. Judges are compared with them on that same masked text."
    if others := sum(found.other_variants.values()):
        yield f"{others:,} ratings of differently masked text are not pooled with these."


def ratings_plan(scores: Scores, width: float) -> dict[str, dict[str, Any]]:
    """How many more items each group needs rated for an interval of this width."""
    return {name: _plan(scores, code, width) for code, name in enumerate(scores.group_names)}


def _plan(scores: Scores, group: int, width: float) -> dict[str, Any]:
    more, reachable = scores.corrected.ratings_needed(group, width)
    members = scores.groups == group
    return {
        "items": int(members.sum()),
        "rated": int((members & scores.rated).sum()),
        "more": more,
        "reachable": reachable,
    }


def _notes(result: dict[str, Any], scores: Scores) -> Iterator[str]:
    if note := result["humans"]["note"]:
        yield note
    apart = [
        gap["group"]
        for gap in result["differences"]
        if (gap["share_raters"] is not None and gap["share_raters"] < _FEW_SHARED_RATERS)
    ]
    if apart:
        yield (
            f"Mostly different people rated {', '.join(apart[:8])} and the reference. "
            "A harsh rater could pass for a gap."
        )
    for name, given in scores.judges.items():
        if len(scores.values) and np.nanmax(given, initial=-np.inf) > scores.scale.highest + 2 * (
            scores.scale.unit or 1
        ):
            yield f"{name} scores well beyond the people's scale, so only its correlations can be read."


def _method_notes(found: StudyScores) -> Iterator[str]:
    for judge in filter(mixes_methods, found.judges):
        yield (
            f"Some or all of {judge.name}'s verdicts came without probabilities, so all are read by their stated score."
        )


def _described(judge: Judge) -> dict[str, Any]:
    counts = judge.verdicts.filter(variant="").values_list("state", "method", "why_unscored").annotate(n=Count("id"))
    tally: dict[str, dict[str, int]] = {"methods": {}, "unscored": {}}
    for state, method, why, count in counts:
        if state != "waiting":
            part, name = (tally["methods"], method) if state == "scored" else (tally["unscored"], why)
            part[name] = part.get(name, 0) + count
    return tally | {"id": judge.pk, "origin": judge.origin, "tuned": judge.tuned}


def _sizes(found: StudyScores, scores: Scores) -> np.ndarray[Any, Any]:
    """For rated items: how unequal a pair's lengths are, or a single response's length, on a log scale."""
    sizes = pd.Series(np.nan, index=found.items.index)
    rated: Iterable[int] = found.items.index[scores.rated].tolist()
    for ids in chunks(rated, 900):
        items = Item.objects.filter(id__in=ids).annotate(a=Length("first__call__text"), b=Length("second__call__text"))
        lengths = frame_of(items, item="id", a="a", b="b").set_index("item").astype(float).fillna(0).apply(np.log1p)
        sizes[lengths.index] = (lengths["a"] - lengths["b"]).abs()
    return np.asarray(sizes)


def _length_effect(scores: Scores, name: str, sizes: np.ndarray[Any, Any]) -> Estimate:
    """Whether the judge's score follows length beyond what the people's rating accounts for."""
    both = scores.rated & ~np.isnan(scores.judges[name])
    if both.sum() < 10:
        return Estimate.missing("too few ratings")
    judge, human, size = scores.judges[name][both], scores.human[both], sizes[both]
    return jackknife(lambda rows: pearson((judge - human)[rows], size[rows]), scores.clusters[both])
