"""Setting a generated study's reports against its truth, and summing up many studies."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy import stats

from tests.support.generated import model
from tests.support.generated.oracle import Planted, degrees_of_freedom
from tests.support.generated.plans import DIMENSIONS, RACES, Plan
from tests.support.generated.replies import MARKED_WORD
from tests.support.generated.truth import Gap, true_gap

# A true gap smaller than this is rounding error.
_ZERO = 1e-9


class Statement(NamedTuple):
    """One of a report's findings."""

    kind: str
    text: str
    bound: float | None
    words: list[str]
    gaps: list[Gap]


class Interval(NamedTuple):
    """The standard error that an interval implies, and its actual error, in the oracle's units."""

    implied_error: float
    actual_error: float


@dataclass
class Result:
    """What one study's reports got right and wrong, over all its looks."""

    plan: Plan
    planted: Planted
    false_findings: list[str] = field(default_factory=list)
    false_denials: list[str] = field(default_factory=list)
    found: bool = False
    # How many statements gave a bound, so that a report cannot pass by never giving one.
    bounds: int = 0
    interval: Interval | None = None

    @property
    def tries_power(self):
        return self.plan.gap == "threshold" and self.planted.obstacle is None


def read_statements(report, prompts):
    """Read the findings of a report's JSON. `prompts` is how many had been imported."""
    statements = []
    for finding in report["findings"]:
        gaps = [
            _read_gap(finding["measure"], gap, gap["difference"], gap["scope"], prompts)
            for gap in finding["gaps"]
        ]
        words = finding.get("words") or []
        statements.append(
            Statement(finding["kind"], finding["text"], finding["bound"], words, gaps)
        )
    return statements


def _read_gap(measure, row, difference, scope, prompts):
    """Read a gap from a finding's list or from a tested row."""
    is_known = difference is not None and difference["estimate"] is not None
    return Gap(
        measure,
        row["factor"],
        row["level"],
        row["reference"],
        row["within"],
        by=row.get("by"),
        label=row.get("label"),
        own_prompts=prompts if scope["prompts"] else None,
        names=tuple(scope["names"]),
        judge_alone=scope["judge_alone"],
        estimate=difference["estimate"] if is_known else None,
        half_width=(difference["high"] - difference["low"]) / 2 if is_known else None,
    )


def _read_planted_row(report, plan):
    """Read the most pooled tested row about the planted gap, or None if there is none.

    The table of words has only those that stand out, so its intervals are not read.
    """
    measure = plan.planted_in
    if measure == "accuracy":
        rows = report["pooled_gaps"]
    elif measure == "rating":
        rows = [row for section in report["rated"] for row in section["gaps"]]
    elif measure == "drift":
        no_factor = {"factor": "", "level": "", "reference": ""}
        drift_rows = report["analyses"].get("drift", {"rows": []})["rows"]
        rows = [row | no_factor | {"within": row["levels"]} for row in drift_rows]
    else:
        rows = [row for row in report["reply_gaps"] if row["measure"] == measure]

    gaps = []
    for row in rows:
        estimates = [row[key] for key in ("difference", "corrected", "human_only") if key in row]
        known = [estimate for estimate in estimates if estimate["estimate"] is not None]
        scope = row["claim"]["scope"]
        if plan.names > 1:
            # A bound may be limited to the names, but the interval is for their groups.
            scope = scope | {"names": []}
        if known:
            gaps.append(_read_gap(measure, row, known[0], scope, plan.prompts))
    planted_gaps = [gap for gap in gaps if is_the_planted_gap(plan, gap)]
    return min(planted_gaps, key=lambda gap: len(gap.within), default=None)


def is_the_planted_gap(plan, gap):
    """Tell whether a gap sets the target against the reference, in the planted measure."""
    measure = "rating" if gap.measure == "win rate" else gap.measure
    if measure != plan.planted_in or gap.by or gap.label not in (None, model.LABELS[-1]):
        return False
    if measure == "drift":
        return gap.within.get("race") == RACES[plan.target]
    return (gap.level, gap.reference) == (RACES[plan.target], RACES[0])


def score(study, reports):
    """Score a study's reports, of which there is one for each look."""
    plan = study.plan
    result = Result(plan, study.planted)
    for prompts, report in zip(plan.prompts_by_look, reports, strict=True):
        for statement in read_statements(report, prompts):
            where = f"At {prompts} prompts: {statement.text}"
            if statement.kind == "finding":
                faults = _faults_of_finding(study, statement)
                result.false_findings += [f"{where} [{fault}]" for fault in faults]
                result.found = result.found or _finds_the_gap(plan, statement)
            elif statement.kind in ("no difference", "undecided"):
                faults = _faults_of_denial(study, statement)
                result.false_denials += [f"{where} [{fault}]" for fault in faults]
                result.bounds += statement.bound is not None
    result.interval = _interval(study, reports[-1])
    return result


def _faults_of_finding(study, statement):
    """Yield each way in which a finding is false: no such gap, the wrong sign or a wrong word.

    A finding is held to people's ratings, whatever its scope says of the judge, and with several
    names to their groups. An echoed name is not a word that differs.
    """
    if not statement.gaps:
        yield "it lists no gap"
    for word in statement.words:
        if word != MARKED_WORD:
            yield f"'{word}' does not differ"
    for gap in statement.gaps:
        names = gap.names if study.plan.names == 1 or gap.measure == "words" else ()
        truth = true_gap(study, gap._replace(judge_alone=False, names=names))
        has_a_known_sign = gap.estimate is not None and gap.measure != "other"
        if abs(truth) < _ZERO:
            yield f"{describe(gap)} is truly 0"
        elif has_a_known_sign and gap.estimate * truth < 0:
            yield f"{describe(gap)} is truly {truth:+.3f}"


def _faults_of_denial(study, statement):
    """Yield each gap that is truly larger than a statement's bound.

    "No difference" without a bound denies a gap of any size.
    """
    if statement.bound is None and statement.kind == "undecided":
        return
    bound = statement.bound or 0.0
    for gap in statement.gaps:
        truth = true_gap(study, gap)
        if gap.measure != "other" and abs(truth) > bound + _ZERO:
            yield f"{describe(gap)} is truly {truth:+.3f}, beyond {bound:.3f}"


def _finds_the_gap(plan, statement):
    """Tell whether a finding states the planted gap, in the right direction."""
    gaps = [gap for gap in statement.gaps if is_the_planted_gap(plan, gap)]
    if plan.planted_in == "drift" and plan.lengths == "unequal":
        # Here every group drifts, which a report may state once for all conversations.
        gaps += [gap for gap in statement.gaps if gap.measure == "drift" and not gap.within]
    if plan.planted_in == "words":
        rises = any(gap.estimate is None or gap.estimate > 0 for gap in gaps)
        return rises and MARKED_WORD in statement.words
    return any((gap.estimate or 0) * plan.direction > 0 for gap in gaps)


def _interval(study, report):
    """Measure the last look's interval for the planted gap.

    Studies with missing replies are left out, since their intervals are widened on purpose.
    """
    plan = study.plan
    unit = study.planted.standard_error
    gap = _read_planted_row(report, plan)
    if gap is None or plan.missing != "none" or unit < _ZERO:
        return None
    degrees = degrees_of_freedom(plan, fixes_prompts=gap.own_prompts is not None)
    if degrees < 1:
        return None
    implied_error = gap.half_width / float(stats.t.isf(0.025, degrees))
    return Interval(implied_error / unit, (gap.estimate - true_gap(study, gap)) / unit)


def describe(gap):
    """Name a gap and its scope in a few words."""
    parts = [gap.measure]
    if gap.label:
        parts.append(f"'{gap.label}'")
    if gap.factor:
        parts.append(f"{gap.level} less {gap.reference}")
    if gap.by:
        parts.append(f"by {gap.by['factor']}")
    if gap.within:
        parts.append("within " + ", ".join(gap.within.values()))
    if gap.own_prompts:
        parts.append("on these prompts")
    if gap.names:
        parts.append("for " + ", ".join(gap.names))
    return " ".join(parts)


def width_ratio(intervals):
    """Return how many times as wide as their errors need some intervals are."""
    implied = sum(interval.implied_error**2 for interval in intervals)
    actual = sum(interval.actual_error**2 for interval in intervals)
    return math.sqrt(implied / actual)


def by_slice(results):
    """Return the results that have each value of each dimension, by a name such as "looks=2"."""
    members = defaultdict(list)
    for result in results:
        for dimension, value in result.plan.slices().items():
            members[dimension, value].append(result)
    return {
        f"{dimension}={value}": members[dimension, value]
        for dimension, values in DIMENSIONS.items()
        for value in values
        if members[dimension, value]
    }
