"""Differences in rated scores: by the judge alone, by people alone, and corrected.

Only people's ratings can make a finding. They are corrected by the judges wherever there are any.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from persona_stats.compare import compare
from persona_stats.comparison import Comparison
from persona_stats.conclude import by_the_judge_alone, conclude
from persona_stats.estimate import Estimate
from persona_stats.group_means import NO_JUDGE
from persona_stats.multiplicity import Family
from persona_stats.observations import Contrast, Observations
from persona_stats.results import ScoreDifference
from persona_stats.scores import Scores
from persona_stats.sparse_rows import summed


class ComparedScores(NamedTuple):
    """One contrast in a rated score, compared in each of the three ways."""

    tested: Comparison
    # By people alone, if judges had a part in `tested`.
    by_people: Estimate | None
    by_judge: Comparison
    # The overlap, from 0 to 1, in who rated the two sides.
    share_raters: float | None


def compare_scores(observations: Observations, contrast: Contrast) -> ComparedScores:
    """Compare a contrast in a table that has ratings."""
    assert observations.rated is not None
    scores = observations.rated.scores
    tested = compare(observations, contrast)
    by_people = None
    by_judge = Comparison.of(Estimate.missing(NO_JUDGE))
    if scores.judges:
        by_people = compare(observations, contrast, with_judges=False).estimate
        by_judge = compare(observations.by_judge, contrast)

    rows, corners, _ = observations.select(contrast)
    sides = [rows[corners == corner] for corner in (0, 1)]
    share_raters = None
    if all(map(len, sides)):
        group, reference = (int(scores.groups[side[0]]) for side in sides)
        share_raters = _rater_overlap(scores, group, reference)
    return ComparedScores(tested, by_people, by_judge, share_raters)


def conclude_scores(
    compared: Sequence[ComparedScores],
    family: Family,
    label: str | None = None,
    *,
    judge_is_trusted: bool = True,
) -> list[ScoreDifference]:
    """Conclude some contrasts in one family. `label` names the share that they are in, if any.

    Where ratings are too few, a trusted judge's finding is an undecided claim on its word alone.
    """
    by_people = conclude([contrast.tested for contrast in compared], family)
    by_judge = conclude([contrast.by_judge for contrast in compared], family)
    rows = []
    for contrast, conclusion, judged in zip(compared, by_people, by_judge, strict=True):
        has_judge = contrast.by_people is not None
        row: ScoreDifference = {
            **conclusion,  # type: ignore[typeddict-item]
            "judge_only": judged["difference"],
            "human_only": contrast.by_people or conclusion["difference"],
            "corrected": conclusion["difference"] if has_judge else Estimate.missing(NO_JUDGE),
            "share_raters": contrast.share_raters,
            "separate_raters": contrast.tested.doubt == "separate raters",
            "judge_only_p_adjusted": judged["p_adjusted"],
        }
        if judge_is_trusted and judged["significant"] and not contrast.tested.known:
            row["claim"] = by_the_judge_alone(judged)
        if label is not None:
            row["label"] = label
        rows.append(row)
    return rows


def differences(
    scores: Scores, primary: str | None, pairs: Sequence[tuple[int, int]]
) -> list[ScoreDifference]:
    """Conclude each group against its reference, in one family that Holm's method adjusts."""
    rows: list[ScoreDifference] = []
    for label, series in scores.tested.items():
        observations = Observations.of_scores(series, primary)
        compared = [compare_scores(observations, Contrast([pair])) for pair in pairs]
        family = Family.by_holm([contrast.tested.estimate for contrast in compared])
        share = series.sampling.family_share * series.sampling.alpha_share
        rows += conclude_scores(compared, family.spending(share), label)
    return rows


def _rater_overlap(scores: Scores, group: int, reference: int) -> float | None:
    """Return the overlap, from 0 to 1, in who rated two groups. None if either is unrated."""
    in_group = scores.raters[scores.ratings_of(group)]
    in_reference = scores.raters[scores.ratings_of(reference)]
    if not len(in_group) or not len(in_reference):
        return None
    raters = np.concatenate([in_group, in_reference])
    sizes = [len(in_group), len(in_reference)]
    signed_shares = np.repeat([1 / sizes[0], -1 / sizes[1]], sizes)
    # The overlap is one less the total variation distance between the raters' shares.
    distance = np.abs(summed(raters, signed_shares).values).sum() / 2
    return max(0.0, round(float(1 - distance), 12))
