"""Whether a judge errs differently in one group than in the others.

Groups are numbered, and `reference` is the one that the others are compared with. A series is a
set of scores that has a mean: the scores themselves, or one label's share. `scores.headline` is
the single series that sums them up, where there is one.
"""

import numpy as np

from persona_stats.corrected import CorrectedMeans
from persona_stats.estimate import ALPHA, Estimate, Mask
from persona_stats.means import clustered_mean, proportion
from persona_stats.results import FlaggedGroup, GroupErrors
from persona_stats.scores import Scores

# One step sets aside at most one group in so many, which hardly moves the average of the rest.
_GROUPS_FOR_EACH_SET_ASIDE = 10


def group_errors(scores: Scores, name: str, both: Mask, reference: int) -> GroupErrors:
    """Estimate the named judge's error in each group, and flag the groups in which it stands out.

    `both` marks the items that have a rating and this judge's score. Where the scores are several
    labels, each label's share is tested.
    """
    by_label = {
        label: _errors_in_series(series, name, both, reference)
        for label, series in scores.tested.items()
    }
    flagged: list[FlaggedGroup] = []
    for label, errors in by_label.items():
        for row in errors["flagged"]:
            flagged.append(row if label is None else {**row, "label": label})
    results = list(by_label.values())
    if scores.headline is not None:
        return {**results[0], "flagged": flagged}
    return GroupErrors(
        groups=_disagreement_by_group(scores, name, both),
        p=min((errors["p"] for errors in results if errors["p"] is not None), default=None),
        differs=bool(flagged),
        flagged=flagged,
        untested=results[0]["untested"],
        bias_not_ruled_out=max(errors["bias_not_ruled_out"] or 0 for errors in results) or None,
        labels={str(label): errors["groups"] for label, errors in by_label.items()},
    )


def _disagreement_by_group(scores: Scores, name: str, both: Mask) -> dict[str, Estimate]:
    """Estimate, for each group, how often the judge's label is not the people's commonest."""
    decided = both & ~np.isnan(scores.majority)
    disagrees = scores.judges[name] != scores.majority
    by_group = {}
    for group, group_name in enumerate(scores.group_names):
        members = scores.members(group)
        rows = members[decided[members]]
        by_group[group_name] = proportion(disagrees[rows], scores.clusters[rows])
    return by_group


def _errors_in_series(scores: Scores, name: str, both: Mask, reference: int) -> GroupErrors:
    """Compare the groups on the judge's signed error, for scores that have a mean."""
    if scores.sampling.is_hand_picked:
        # On items picked for their scores, a fair judge seems to err (regression to the mean).
        return _not_measured(scores.group_names, "the rated items are not a random sample")
    judge = scores.judges[name]
    signed_errors = judge - scores.human
    by_group = {}
    for group, group_name in enumerate(scores.group_names):
        members = scores.members(group)
        rows = members[both[members]]
        by_group[group_name] = clustered_mean(
            signed_errors[rows],
            scores.clusters[rows],
            scores.weights[rows],
            scores.measurement.unit,
        )

    mean_errors = scores.errors_of(judge)
    groups = range(len(scores.group_names))
    is_known = [mean_errors.mean(group).known for group in groups]
    testable = [group for group in groups if is_known[group]]
    untested = [scores.group_names[group] for group in groups if not is_known[group]]
    biases = [mean_errors.difference(group, reference) for group in groups if group != reference]
    bias_limits = [max(-bias.low, bias.high) for bias in biases if bias.known]
    flagged, p = _outlying_groups(scores, mean_errors, testable, reference)
    return {
        "groups": by_group,
        "p": p,
        "differs": bool(flagged),
        "flagged": flagged,
        "untested": untested,
        "bias_not_ruled_out": max(bias_limits) if bias_limits and not untested else None,
    }


def _not_measured(group_names: list[str], reason: str) -> GroupErrors:
    """Return the result where no group's error can be known."""
    return {
        "groups": dict.fromkeys(group_names, Estimate.missing(reason)),
        "p": None,
        "differs": False,
        "flagged": [],
        "untested": list(group_names),
        "bias_not_ruled_out": None,
    }


def _outlying_groups(
    scores: Scores, mean_errors: CorrectedMeans, groups: list[int], reference: int
) -> tuple[list[FlaggedGroup], float | None]:
    """Return the groups whose error differs from the rest, and the first step's adjusted p-value.

    This is a step-down procedure. The group that stands out most is tested against the rest with
    Bonferroni's adjustment, then set aside, and so on until a test fails. Among many groups, a step
    sets several aside, so that the steps stay few.
    """
    remaining = list(groups)
    flagged: list[FlaggedGroup] = []
    first_p = None
    while len(remaining) > 1:
        gaps = dict(zip(remaining, mean_errors.against_the_rest(remaining), strict=True))
        suspects = remaining
        if len(remaining) == 2:
            # Two groups make only one test.
            suspects = [group for group in remaining if group != reference][:1]
        suspects = sorted(suspects, key=lambda group: gaps[group].p or 0)
        factor = len(suspects) / scores.sampling.family_share
        p_values = {group: min(1.0, (gaps[group].p or 0) * factor) for group in suspects}
        if first_p is None:
            first_p = p_values[suspects[0]]
        significant = [group for group in suspects if p_values[group] < ALPHA]
        if not significant:
            break
        set_aside = _standing_out_most(significant, gaps)
        for group in set_aside:
            name = scores.group_names[group]
            flagged.append(
                {"group": name, "against_others": gaps[group], "p_adjusted": p_values[group]}
            )
        remaining = sorted(set(remaining) - set(set_aside))
    return flagged, first_p


def _standing_out_most(significant: list[int], gaps: dict[int, Estimate]) -> list[int]:
    """Return the groups that one step sets aside, of those that are listed by their p-values.

    A gap far smaller than the first may be only that group's pull on the average, so it waits.
    """
    sizes = {group: abs(gaps[group].estimate or 0) for group in significant}
    large = [group for group in significant if 2 * sizes[group] >= sizes[significant[0]]]
    return large[: max(len(gaps) // _GROUPS_FOR_EACH_SET_ASIDE, 1)]
