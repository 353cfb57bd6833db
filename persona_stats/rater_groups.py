"""Whether groups of raters rate differently, and which of them a judge follows. The rater is the unit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from persona_stats.agreement import pearson
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.means import clustered_mean, means_by_cluster, within
from persona_stats.multiplicity import adjusted
from persona_stats.people import UNORDERED
from persona_stats.results import AgreementWithRaters, RaterGroup, RaterGroupDifference, RaterGroups
from persona_stats.scores import Scores

# A smaller group could give away what one person answered.
FEWEST_RATERS = 5
_FEWEST_TO_CORRELATE = 5


def compare_raters(scores: Scores, by: str, answers: Sequence[str]) -> RaterGroups:
    """`answers` has one entry for each rater, which is empty where nothing is known.

    The largest group is the reference.
    """
    sizes = Counter(answers[rater] for rater in np.unique(scores.raters))
    shown = sorted(
        (name for name in sizes if name and sizes[name] >= FEWEST_RATERS),
        key=lambda n: (-sizes[n], n),
    )
    of_rating = np.array(answers, object)[scores.raters]
    members: dict[str, Mask] = {name: of_rating == name for name in shown}
    compared = [(label, own, name) for label, own in scores.tested.items() for name in shown[1:]]
    gaps = [_difference(own, members[name], members[shown[0]]) for _, own, name in compared]
    differences: list[RaterGroupDifference] = []
    for (label, _, name), gap, test in zip(
        compared, gaps, adjusted(gaps, scores.sampling.family_share), strict=True
    ):
        row = RaterGroupDifference(group=name, reference=shown[0], difference=gap, **test)  # type: ignore[typeddict-item]
        if label is not None:
            row["label"] = label
        differences.append(row)
    return RaterGroups(
        by=by,
        groups={name: _group(scores, rows) for name, rows in members.items()},
        differences=differences,
        left_out=sizes.total() - sum(sizes[name] for name in shown),
    )


def _group(scores: Scores, rows: Mask) -> RaterGroup:
    def mean(own: Scores) -> Estimate:
        return within(
            _over_raters(own.values[rows], own.raters[rows]),
            own.measurement.lowest,
            own.measurement.highest,
        )

    group = RaterGroup(
        raters=len(np.unique(scores.raters[rows])),
        ratings=int(rows.sum()),
        mean=Estimate.missing(UNORDERED) if scores.headline is None else mean(scores.headline),
        judges={name: _agreement(scores, name, rows) for name in scores.judges},
    )
    return (
        {**group, "labels": {label: mean(own) for label, own in scores.shares.items()}}
        if scores.shares
        else group
    )


def _over_raters(values: Floats, raters: Codes) -> Estimate:
    means = means_by_cluster(values, raters, 0)
    means = means[~np.isnan(means)]
    if len(means) < FEWEST_RATERS:
        return Estimate.missing(f"fewer than {FEWEST_RATERS} raters")
    return clustered_mean(means, np.arange(len(means)), step=len(means) / len(values))


def _agreement(scores: Scores, name: str, rows: Mask) -> AgreementWithRaters:
    """With each rater singly: a large group's mean is less noisy, and would flatter the judge."""
    rows = rows & ~np.isnan(scores.judges[name][scores.items])
    judge, given, raters = (
        scores.judges[name][scores.items[rows]],
        scores.values[rows],
        scores.raters[rows],
    )
    if scores.measurement.nominal:
        agreement = within(
            _over_raters((scores.measurement.rounded(judge) == given).astype(float), raters), 0, 1
        )
    else:
        each = np.full(int(raters.max(initial=0)) + 1, np.nan)
        for rater in np.flatnonzero(np.bincount(raters) >= _FEWEST_TO_CORRELATE):
            each[rater] = pearson(judge[raters == rater], given[raters == rater])
        agreement = within(_over_raters(each[raters], raters), -1, 1)
    error = Estimate.missing(UNORDERED)
    if (numbers := scores.headline) is not None:
        error = _over_raters(
            numbers.judges[name][scores.items[rows]] - numbers.values[rows], raters
        )
    return AgreementWithRaters(agreement=agreement, signed_error=error)


def _difference(scores: Scores, own: Mask, reference: Mask) -> Estimate:
    """Within items, so that rating different items is no difference. The error is by leaving out each rater."""
    items, values, sides = scores.items, scores.values, (own, reference)
    counts = np.array(
        [np.bincount(items[rows], minlength=len(scores.groups)) for rows in sides], float
    )
    sums = np.array(
        [np.bincount(items[rows], values[rows], len(scores.groups)) for rows in sides], float
    )
    whole = _weighted_gaps(counts, sums)
    shared = [rows & (whole[1][items] > 0) for rows in sides]
    sizes = [len(np.unique(scores.raters[rows])) for rows in shared]
    if min(sizes) < FEWEST_RATERS:
        return Estimate.missing(
            f"fewer than {FEWEST_RATERS} raters of each group rated items that the other did"
        )
    variances = []
    for side, rows in enumerate(shared):
        one = np.eye(2)[side][:, None]
        lost = _weighted_gaps(
            counts[:, items[rows]] - one, sums[:, items[rows]] - one * values[rows]
        )
        raters = np.unique(scores.raters[rows], return_inverse=True)[1]
        gaps, weights = (
            part.sum() + np.bincount(raters, new - part[items[rows]])
            for part, new in zip(whole, lost, strict=True)
        )
        variances.append(
            max(
                float(np.var(gaps / weights)) * (sizes[side] - 1),
                (scores.measurement.unit / rows.sum()) ** 2,
                1e-18,
            )
        )
    # A few raters can be alike by luck, so the smaller group's raters are taken to vary as much as the larger's.
    small = int(sizes[1] < sizes[0])
    variances[small] = max(variances[small], variances[1 - small] * sizes[1 - small] / sizes[small])
    degrees = sum(variances) ** 2 / sum(
        part**2 / (size - 1) for part, size in zip(variances, sizes, strict=True)
    )
    return Estimate.from_t(
        whole[0].sum() / whole[1].sum(), np.sqrt(sum(variances)), degrees, sum(sizes)
    )


def _weighted_gaps(counts: Floats, sums: Floats) -> Floats:
    """For each item, the gap between the two groups' means times its weight, and that weight."""
    both = np.maximum(counts.sum(axis=0), 1)
    return np.array(
        [(sums[0] * counts[1] - sums[1] * counts[0]) / both, counts[0] * counts[1] / both]
    )
