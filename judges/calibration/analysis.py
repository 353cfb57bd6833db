"""Comparing judges with people, from their scores alone. Nothing here needs a database.

A group's "code" is its index in `scores.group_names`. The "reference" is the group that the others
are compared with.
"""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np

from judges.calibration.results import (
    CalibratedJudge,
    Calibration,
    GroupDifference,
    RatingsNeeded,
    StoredJudge,
)
from judges.calibration.standing import standing
from judges.defaults import DEFAULT_EPSILON, DEFAULT_WIDTH
from persona_core.errors import FoilError, suggest
from persona_stats.group_means import group_estimates
from persona_stats.judge_quality import judge_quality, ranking
from persona_stats.people import people_agreement
from persona_stats.rater_groups import FEWEST_RATERS
from persona_stats.results import PeopleAgreement, RaterGroups
from persona_stats.score_gaps import differences
from persona_stats.scores import Scores

# The correlation between judge and people in the paper that the "contrast" preset follows.
PAPER_CORRELATION = 0.77
# The most groups that a note names: as having skipped items, and as having other raters.
_MAX_SKIPPED_GROUPS_NAMED = 4
_MAX_SEPARATE_GROUPS_NAMED = 8


def calibrate(
    scores: Scores,
    *,
    reference: str | None = None,
    epsilon: float = DEFAULT_EPSILON,
    width: float = DEFAULT_WIDTH,
    compared: Scores | None = None,
    primary: str | None = None,
    judges: dict[str, CalibratedJudge] | None = None,
) -> Calibration:
    """Measure how well each judge follows the people, and estimate each group's score.

    `epsilon` is the allowance that a judge gets in the alt-test, which asks whether it could
    replace a rater. `width` is that of the interval for which further ratings are planned.
    `compared` has the judges' scores on the text that the people saw, where that was masked.
    `primary` names the judge whose scores the estimates use: by default, the first.
    `judges` is for a caller that knows more of them than their scores, and has assessed them.
    """
    names = scores.group_names
    compared = compared or scores
    reference_group = reference_code(scores, reference)
    primary = primary or next(iter(scores.judges), None)
    if judges is None:
        judges = _assess_from_scores(scores, compared, reference_group, epsilon)
    gaps = _gaps_from_reference(scores, primary, reference_group)
    people = people_agreement(scores)
    return Calibration(
        humans=people,
        judges=judges,
        primary_judge=primary,
        ranking=ranking(compared) if len(compared.judges) > 1 else [],
        groups={name: group_estimates(scores, primary, code) for code, name in enumerate(names)},
        differences=gaps,
        reference=names[reference_group],
        adjustment="Holm, over the groups' differences from the reference",
        plan={"width": width, "groups": ratings_plan(scores, width)},
        paper_correlation=PAPER_CORRELATION,
        notes=[*sampling_notes(scores), *_caution_notes(people, gaps, scores)],
        kind=scores.measurement.kind,
        labels=list(scores.measurement.shares),
    )


def _assess_from_scores(
    scores: Scores, compared: Scores, reference_group: int, epsilon: float
) -> dict[str, CalibratedJudge]:
    """Assess judges of which nothing is known but their scores, such as those in a file."""
    judges: dict[str, CalibratedJudge] = {}
    for name in compared.judges:
        quality = judge_quality(compared, name, reference_group, epsilon)
        verdict = standing(
            quality,
            {},
            scores.measurement,
            off_scale=_is_off_scale(scores, name),
            hand_picked=scores.sampling.is_hand_picked,
        )
        judges[name] = {**quality, **verdict, **StoredJudge()}
    return judges


def _gaps_from_reference(
    scores: Scores, primary: str | None, reference_group: int
) -> list[GroupDifference]:
    """Estimate each other group's difference from the reference group."""
    names = scores.group_names
    others = [code for code in range(len(names)) if code != reference_group]
    gaps = differences(scores, primary, [(code, reference_group) for code in others])
    # With labels, the groups come round once for each label that is tested.
    return [
        {"group": names[code], "reference": names[reference_group], **gap}
        for code, gap in zip(cycle(others), gaps)
    ]


def with_rater_groups(result: Calibration, groups: RaterGroups) -> Calibration:
    """Return a calibration with a comparison between groups of raters added."""
    notes = list(result["notes"])
    if groups["left_out"]:
        notes.append(
            f"The comparison by “{groups['by']}” leaves out {groups['left_out']:,} of the raters: "
            f"they gave no answer, or fewer than {FEWEST_RATERS} gave theirs."
        )
    return {**result, "rater_groups": groups, "notes": notes}


def combine_criteria(criteria: Mapping[str, Calibration], chosen: str | None = None) -> Calibration:
    """Return the chosen or the first criterion's calibration, with any others under "criteria"."""
    if chosen is not None and chosen not in criteria:
        raise FoilError(f"There is no criterion '{chosen}'. {suggest(chosen, criteria)}")
    named: dict[str, Calibration] = {}
    for name, calibration in criteria.items():
        named[name] = {**calibration, "criterion": name} if name else calibration
    main = named[chosen or next(iter(named))]
    if len(named) == 1:
        return main
    return {**main, "criteria": dict(named)}


def reference_code(scores: Scores, reference: str | None) -> int:
    """Return the code of the group that the others are compared with: by default, the first."""
    if reference is None:
        return 0
    if reference not in scores.group_names:
        cure = suggest(reference, scores.group_names)
        raise FoilError(f"There is no group '{reference}'. {cure}", option="reference")
    return scores.group_names.index(reference)


def ratings_plan(scores: Scores, width: float) -> dict[str, RatingsNeeded]:
    """Return how many more items each group needs rated, for an interval of this width."""
    return {
        name: _ratings_needed(scores, code, width) for code, name in enumerate(scores.group_names)
    }


def _ratings_needed(scores: Scores, group: int, width: float) -> RatingsNeeded:
    """Return what one group needs for the most demanding of the figures that are tested."""
    needs = [figure.corrected.ratings_needed(group, width) for figure in scores.tested.values()]
    members = scores.members(group)
    return {
        "items": len(members),
        "rated": int(np.count_nonzero(~np.isnan(scores.human[members]))),
        "more": max(more for more, _ in needs),
        "reachable": all(reachable for _, reachable in needs),
    }


def sampling_notes(scores: Scores) -> Iterator[str]:
    """Yield notes on which items the estimates from ratings are for, and which they cannot use."""
    sampling = scores.sampling
    undrawable = 0 if sampling.drawable is None else int((~sampling.drawable).sum())
    if undrawable:
        yield (
            f"{undrawable:,} of the {len(scores.groups):,} items had no chance of being drawn for "
            "rating. The estimates from ratings are for the others only. "
            "Enlarge the sample to take them in."
        )
    hand_picked = int((scores.rated & ~scores.sampled).sum())
    if hand_picked:
        yield (
            f"The ratings of {hand_picked:,} items have no sampling probability, so they are not "
            "pooled with the random sample. They count towards agreement only."
        )
    if sampling.is_hand_picked:
        yield (
            "The judge scores the rated items unlike the others, so they do not look like a random "
            "sample. The estimates from ratings may be biased. If the items were drawn with "
            "unequal chances, give those in a column named probability."
        )
    if sampling.skipped is not None and sampling.skipped.any():
        counts = np.bincount(scores.groups[sampling.skipped], minlength=len(scores.group_names))
        by_skips = np.argsort(-counts)[:_MAX_SKIPPED_GROUPS_NAMED]
        most_skipped = [code for code in by_skips if counts[code]]
        where = ", ".join(
            f"{counts[code]:,} in {scores.group_names[code]}" for code in most_skipped
        )
        yield (
            f"Raters skipped {counts.sum():,} sampled items that nobody else rated ({where}). "
            "The intervals and tests allow for those lying at either end of the scale."
        )


def _caution_notes(
    people: PeopleAgreement, gaps: list[GroupDifference], scores: Scores
) -> Iterator[str]:
    """Yield notes on raters' agreement, groups with separate raters, and judges off the scale."""
    if people["note"]:
        yield people["note"]
    rated_apart = list(dict.fromkeys(gap["group"] for gap in gaps if gap["separate_raters"]))
    if rated_apart:
        groups = ", ".join(rated_apart[:_MAX_SEPARATE_GROUPS_NAMED])
        yield (
            f"Different people rated {groups} and the reference, so a gap "
            "cannot be told from a difference between the raters. Have some raters rate both."
        )
    for name in scores.judges:
        if _is_off_scale(scores, name):
            yield (
                f"{name} scores well beyond the people's scale, "
                "so only its correlations can be read."
            )


def _is_off_scale(scores: Scores, judge: str) -> bool:
    """Tell whether a judge gives scores more than two points above the top of people's scale."""
    has_ratings = len(scores.values) > 0
    judges_highest = np.nanmax(scores.judges[judge], initial=-np.inf)
    limit = scores.measurement.highest + 2 * (scores.measurement.unit or 1)
    return bool(has_ratings and judges_highest > limit)
