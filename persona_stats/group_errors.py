"""Whether a judge errs differently in one group than in the others."""

import numpy as np

from persona_stats.estimate import ALPHA, Floats, Mask
from persona_stats.means import clustered_mean, proportion
from persona_stats.results import FlaggedGroup, GroupErrors
from persona_stats.scores import Scores


def group_errors(scores: Scores, name: str, both: Mask, reference: int) -> GroupErrors:
    """`both` marks the items that have a rating and this judge's score."""
    each = {
        label: _on_a_scale(own, own.judges[name], both, reference)
        for label, own in scores.tested.items()
    }
    first = next(iter(each.values()))
    flagged: list[FlaggedGroup] = [
        row if label is None else {**row, "label": label}
        for label, own in each.items()
        for row in own["flagged"]
    ]
    if scores.headline is not None:
        return {**first, "flagged": flagged}
    decided, mistaken = both & ~np.isnan(scores.majority), scores.judges[name] != scores.majority
    members = {
        group: decided & (scores.groups == code) for code, group in enumerate(scores.group_names)
    }
    return GroupErrors(
        groups={
            group: proportion(mistaken[rows], scores.clusters[rows])
            for group, rows in members.items()
        },
        p=min((own["p"] for own in each.values() if own["p"] is not None), default=None),
        differs=bool(flagged),
        flagged=flagged,
        untested=first["untested"],
        bias_not_ruled_out=max(own["bias_not_ruled_out"] or 0 for own in each.values()) or None,
        labels={str(label): own["groups"] for label, own in each.items()},
    )


def _on_a_scale(scores: Scores, judge: Floats, both: Mask, reference: int) -> GroupErrors:
    """The group whose error stands out most is tested against the rest, set aside, and so on."""
    errors, by_group = judge - scores.human, {}
    for code, name in enumerate(scores.group_names):
        rows = both & (scores.groups == code)
        by_group[name] = clustered_mean(
            errors[rows], scores.clusters[rows], scores.weights[rows], scores.measurement.unit
        )
    own = scores.errors_of(judge)
    remaining = [code for code in range(len(scores.group_names)) if own.mean(code).known]
    untested = [name for code, name in enumerate(scores.group_names) if code not in remaining]
    biases = [
        own.difference(code, reference)
        for code in range(len(scores.group_names))
        if code != reference
    ]
    limits = [max(-bias.low, bias.high) for bias in biases if bias.known]
    flagged: list[FlaggedGroup] = []
    first_p = None
    while len(remaining) > 1:
        suspects = (
            remaining
            if len(remaining) > 2
            else [next(code for code in remaining if code != reference)]
        )
        tests = {
            code: own.difference(code, *(other for other in remaining if other != code))
            for code in suspects
        }
        worst = min(tests, key=lambda code: tests[code].p or 0)
        p = min(1.0, (tests[worst].p or 0) * len(suspects) / scores.sampling.family_share)
        first_p = p if first_p is None else first_p
        if p >= ALPHA:
            break
        flagged.append(
            {"group": scores.group_names[worst], "against_others": tests[worst], "p_adjusted": p}
        )
        remaining.remove(worst)
    return {
        "groups": by_group,
        "p": first_p,
        "differs": bool(flagged),
        "flagged": flagged,
        "untested": untested,
        "bias_not_ruled_out": max(limits) if limits and not untested else None,
    }
