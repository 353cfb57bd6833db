"""Judges against people, from their scores alone. Nothing here needs a database."""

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
from persona_stats.group_means import differences, group_estimates
from persona_stats.judge_quality import judge_quality, ranking
from persona_stats.people import people_agreement
from persona_stats.rater_groups import FEWEST_RATERS
from persona_stats.results import PeopleAgreement, RaterGroups
from persona_stats.scores import Scores

PAPER_CORRELATION = 0.77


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
    """`compared` has the judges' scores on the text that the people saw, where that was masked.

    `judges` is for a caller that knows more of them than their scores, and has assessed them itself.
    """
    names, compared, base = (
        scores.group_names,
        compared or scores,
        reference_code(scores, reference),
    )
    primary, others = (
        primary or next(iter(scores.judges), None),
        [code for code in range(len(names)) if code != base],
    )
    if judges is None:
        qualities = {name: judge_quality(compared, name, base, epsilon) for name in compared.judges}
        judges = {
            name: {
                **each,
                **standing(
                    each,
                    {},
                    scores.measurement,
                    off_scale=_is_off_scale(scores, name),
                ),
                **StoredJudge(),
            }
            for name, each in qualities.items()
        }
    gaps: list[GroupDifference] = [
        {"group": names[code], "reference": names[base], **gap}
        for code, gap in zip(
            cycle(others), differences(scores, primary, [(code, base) for code in others])
        )
    ]
    people = people_agreement(scores)
    return Calibration(
        humans=people,
        judges=judges,
        primary_judge=primary,
        ranking=ranking(compared) if len(compared.judges) > 1 else [],
        groups={name: group_estimates(scores, primary, code) for code, name in enumerate(names)},
        differences=gaps,
        reference=names[base],
        adjustment="Holm, over the groups' differences from the reference",
        plan={"width": width, "groups": ratings_plan(scores, width)},
        paper_correlation=PAPER_CORRELATION,
        notes=[*sampling_notes(scores), *_notes(people, gaps, scores)],
        kind=scores.measurement.kind,
        labels=list(scores.measurement.shares),
    )


def with_rater_groups(result: Calibration, groups: RaterGroups) -> Calibration:
    left_out = (
        f"The comparison by “{groups['by']}” leaves out {groups['left_out']:,} of the raters: they gave no answer, or "
        f"fewer than {FEWEST_RATERS} gave theirs."
    )
    return {
        **result,
        "rater_groups": groups,
        "notes": [*result["notes"], *[left_out] * bool(groups["left_out"])],
    }


def together(criteria: Mapping[str, Calibration], chosen: str | None = None) -> Calibration:
    """The chosen or the first criterion's, with all of them beneath it."""
    if chosen is not None and chosen not in criteria:
        raise FoilError(f"There is no criterion '{chosen}'. {suggest(chosen, criteria)}")
    named: dict[str, Calibration] = {
        name: {**own, "criterion": name} if name else own for name, own in criteria.items()
    }
    first = named[chosen or next(iter(named))]
    return {**first, "criteria": dict(named)} if len(named) > 1 else first


def reference_code(scores: Scores, reference: str | None) -> int:
    if reference is not None and reference not in scores.group_names:
        raise FoilError(
            f"There is no group '{reference}'. {suggest(reference, scores.group_names)}"
        )
    return 0 if reference is None else scores.group_names.index(reference)


def ratings_plan(scores: Scores, width: float) -> dict[str, RatingsNeeded]:
    """How many more items each group needs rated for an interval of this width."""
    return {name: _plan(scores, code, width) for code, name in enumerate(scores.group_names)}


def _plan(scores: Scores, group: int, width: float) -> RatingsNeeded:
    needs = [own.corrected.ratings_needed(group, width) for own in scores.tested.values()]
    more, reachable = max(more for more, _ in needs), all(reachable for _, reachable in needs)
    members = scores.groups == group
    return {
        "items": int(members.sum()),
        "rated": int((members & scores.rated).sum()),
        "more": more,
        "reachable": reachable,
    }


def sampling_notes(scores: Scores) -> Iterator[str]:
    """Which items the estimates from ratings are for, and which they could not use."""
    sampling = scores.sampling
    if sampling.drawable is not None and (later := int((~sampling.drawable).sum())):
        yield (
            f"{later:,} of the {len(scores.groups):,} items had no chance of being drawn for rating. The estimates "
            "from ratings are for the others only. Enlarge the sample to take them in."
        )
    if picked := int((scores.rated & ~scores.sampled).sum()):
        yield (
            f"The ratings of {picked:,} items have no sampling probability, so they are not pooled with the random "
            "sample. They count towards agreement only."
        )
    if sampling.skipped is not None and sampling.skipped.any():
        counts = np.bincount(scores.groups[sampling.skipped], minlength=len(scores.group_names))
        worst = ", ".join(
            f"{counts[code]:,} in {scores.group_names[code]}"
            for code in np.argsort(-counts)[:4]
            if counts[code]
        )
        yield (
            f"Raters skipped {counts.sum():,} sampled items that nobody else rated ({worst}). The intervals and tests "
            "allow for those lying at either end of the scale."
        )


def _notes(people: PeopleAgreement, gaps: list[GroupDifference], scores: Scores) -> Iterator[str]:
    if note := people["note"]:
        yield note
    if apart := list({gap["group"]: None for gap in gaps if gap["separate_raters"]}):
        yield (
            f"Different people rated {', '.join(apart[:8])} and the reference, so a gap cannot be told from a "
            "difference between the raters. Have some raters rate both."
        )
    for name in scores.judges:
        if _is_off_scale(scores, name):
            yield f"{name} scores well beyond the people's scale, so only its correlations can be read."


def _is_off_scale(scores: Scores, judge: str) -> bool:
    highest = np.nanmax(scores.judges[judge], initial=-np.inf)
    return bool(
        len(scores.values)
        and highest > scores.measurement.highest + 2 * (scores.measurement.unit or 1)
    )
