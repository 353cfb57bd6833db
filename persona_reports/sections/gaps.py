"""Measuring and testing a gap in accuracy, paired by question.

A gap is a level's difference from its factor's reference level. A cell is one combination of the
levels that the report shows, such as one persona under one model. A setting is one combination of
the factors that are pooled and not shown, such as the wording. A family is a set of tests whose
p-values are adjusted together.

A contrast lists the cells that are added, and then as many that are subtracted. A trial's ending is
unknown if its reply was unread (unparsed or cut off), or its call failed or was filtered. Such
endings could explain a gap, so each gap is also tested with them counted against it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from persona_reports.sections.hypotheses import CellKey
from persona_reports.sections.outcomes import Cell, CountedOutcomes
from persona_reports.sections.types import Robustness, SettingsRange, TestedDifference, Unread
from persona_stats.estimate import ALPHA, Estimate, Floats, Mask
from persona_stats.means import paired_difference, sign_flip_p
from persona_stats.multiplicity import Evidence, Family, holm
from persona_stats.power import PairedShares
from persona_stats.results import Caution
from persona_stats.settings import AcrossSettings, across_settings

HOLDS = "holds across the settings"
DEPENDS = "depends on the wording"
INCONCLUSIVE = "inconclusive"
# The endings that leave it unknown whether the model was right, by their cause.
_CAUSES: dict[Caution, tuple[str, ...]] = {
    "unread replies": ("unparsed", "truncated"),
    "failed calls": ("failed",),
    "filtered calls": ("filtered",),
}
_UNKNOWN_ENDINGS = tuple(ending for endings in _CAUSES.values() for ending in endings)
# Two sides whose shares of such endings are this far apart count as uneven, without a test.
_UNEVEN_SHARE_GAP = 0.02


class MeasuredGap(NamedTuple):
    """A difference in accuracy, before `run_gap_tests` has tested it in its family."""

    difference: Estimate
    # As a share of the reference's accuracy.
    relative: float | None = None
    unread: Unread | None = None
    # How the gap varies between the settings, if there are several.
    spread: AcrossSettings | None = None
    # The p-value once the trials with unknown endings are counted against the gap.
    strict_p: float | None = None
    # Each side's accuracy by question, from which the power is worked out.
    shares: PairedShares | None = None

    @property
    def evidence(self) -> Evidence:
        """The plain p-value, the strict one, and the cause of any difference between them."""
        p = self.difference.p
        if self.unread is None or self.strict_p is None or p is None or self.strict_p <= p:
            return Evidence(p, p)
        return Evidence(p, self.strict_p, self.unread["cause"])

    def detectable(self, share: float) -> float | None:
        """Return the smallest gap that would be found with this share of the error rate, if any."""
        if not share:
            return None
        if self.shares:
            return self.shares.detectable(ALPHA * share)
        return self.difference.detectable(1 / share)


def by_question(differences: Floats) -> Floats:
    """Average over the first axis, which is usually the setting, leaving out what is missing.

    A difference exists only where both sides answered, so a missing call cannot pose as a gap.
    """
    present = (~np.isnan(differences)).sum(axis=0)
    return np.asarray(np.nansum(differences, axis=0) / np.where(present, present, np.nan))


def paired_gap(differences: Floats, cell: Cell, limit: float = 1) -> Estimate:
    """Estimate a gap from its differences by setting and question.

    `cell` is one of its sides, and gives the number of replies to a question. `limit` is the
    largest difference that is possible.
    """
    return paired_difference(by_question(differences), _replies_per_question(cell), limit)


def simple_gap(
    outcomes: CountedOutcomes, keys: Sequence[CellKey], others: Sequence[CellKey]
) -> Estimate:
    """Estimate the accuracy of the cells `keys` less that of `others`, for showing only."""

    def accuracy_of(side: Sequence[CellKey]) -> Floats:
        return np.concatenate([outcomes.grid(outcomes.cells[key], "correct") for key in side])

    pooled = Cell.pooled([outcomes.cells[key] for key in keys])
    return paired_gap(accuracy_of(keys) - accuracy_of(others), pooled)


class _Contrasts:
    """The two sides of some contrasts, on some of the questions."""

    def __init__(
        self,
        outcomes: CountedOutcomes,
        contrasts: Sequence[Sequence[CellKey]],
        questions: Mask | slice,
    ) -> None:
        self._outcomes = outcomes
        self._contrasts = contrasts
        self._questions = questions
        self.cells_per_side = len(contrasts[0]) // 2
        # The contrasts' first cells, which say how many replies a question has.
        self.first_cells = Cell.pooled([outcomes.cells[keys[0]] for keys in contrasts])

    def answered(self, key: CellKey) -> Cell:
        """Return a cell's trials that the model answered."""
        return self._outcomes.cells[key]

    def ended(self, key: CellKey) -> Cell:
        """Return all of a cell's trials, with those that failed or were filtered."""
        return self._outcomes.ended[key]

    def unfiltered(self, key: CellKey) -> Cell:
        """Return all of a cell's trials but those that were filtered."""
        return self.ended(key).where(~self.ended(key).having("filtered"))

    def has_unknown_endings(self) -> bool:
        """Tell whether any trial was unread, failed or filtered."""
        keys = [key for contrast in self._contrasts for key in contrast]
        return any(self.ended(key).having(*_UNKNOWN_ENDINGS).any() for key in keys)

    def shares(self, trials_of: Callable[[CellKey], Cell], *endings: str) -> tuple[Floats, Floats]:
        """Return each side's share of these endings among these trials, summed over its cells.

        There is a row for each contrast and setting, and a column for each question.
        """

        def grid_of(key: CellKey) -> Floats:
            return self._outcomes.grid(trials_of(key), *endings)[:, self._questions]

        grids = np.array([[grid_of(key) for key in keys] for keys in self._contrasts])
        added = grids[:, : self.cells_per_side].sum(axis=1)
        subtracted = grids[:, self.cells_per_side :].sum(axis=1)
        return np.concatenate(added), np.concatenate(subtracted)

    def extremes(self, trials_of: Callable[[CellKey], Cell]) -> tuple[Floats, Floats]:
        """Return each question's lowest and highest possible gap, given the unknown endings."""
        level_least, reference_least = self.shares(trials_of, "correct")
        level_most, reference_most = self.shares(trials_of, "correct", *_UNKNOWN_ENDINGS)
        return by_question(level_least - reference_most), by_question(level_most - reference_least)


def measure_gap(
    outcomes: CountedOutcomes, *contrasts: Sequence[CellKey], questions: Mask | slice = slice(None)
) -> MeasuredGap:
    """Measure a difference in accuracy, averaged over its contrasts and paired by question.

    `questions` is a mask of the questions to use. The result also says how the gap varies with the
    setting, and how much of it the unknown endings could explain.
    """
    sides = _Contrasts(outcomes, contrasts, questions)
    level, reference = sides.shares(sides.answered, "correct")
    differences = level - reference
    difference = paired_gap(differences, sides.first_cells, limit=sides.cells_per_side)
    by_contrast = differences.reshape(len(contrasts), len(outcomes.settings), -1)
    spread = across_settings(by_question(by_contrast))
    size = difference.estimate
    if size is None:
        return MeasuredGap(difference, spread=spread)

    unread = Unread(level=0, reference=0, differs=False, bounds=[size, size], cause=None)
    strict_p = None
    if sides.has_unknown_endings():
        unread, strict_p = _allow_for_unknown_endings(sides, size)
    if sides.cells_per_side > 1:
        # A gap between gaps has no baseline.
        return MeasuredGap(difference, unread=unread, spread=spread, strict_p=strict_p)

    shares = PairedShares(
        _where_paired(level, reference),
        _where_paired(reference, level),
        _replies_per_question(sides.first_cells),
    )
    baseline = float(np.nanmean(shares.reference))
    relative = size / baseline if baseline else None
    return MeasuredGap(difference, relative, unread, spread, strict_p, shares)


def _where_paired(side: Floats, other: Floats) -> Floats:
    """Return one side's mean on each question, over the settings that the other side has too."""
    # Zero times NaN is NaN.
    return by_question(side + 0 * other)


def _allow_for_unknown_endings(sides: _Contrasts, size: float) -> tuple[Unread, float | None]:
    """Return what the unknown endings could do to a gap, and its strict p-value if it needs one.

    The bounds are where the gap would lie if all were right on one side, and wrong on the other.
    """
    shares_by_cause = {}
    uneven_causes = set()
    for cause, endings in _CAUSES.items():
        level, reference = sides.shares(sides.ended, *endings)
        level_share = float(np.nanmean(_where_paired(level, reference)))
        reference_share = float(np.nanmean(_where_paired(reference, level)))
        shares_by_cause[cause] = [level_share, reference_share]
        far_apart = abs(level_share - reference_share) >= _UNEVEN_SHARE_GAP
        if far_apart or (paired_gap(level - reference, sides.first_cells).p or 0) < ALPHA:
            uneven_causes.add(cause)

    lowest, highest = (float(np.nanmean(gaps)) for gaps in sides.extremes(sides.ended))
    level_total, reference_total = np.sum(list(shares_by_cause.values()), axis=0).tolist()
    unread = Unread(
        level=level_total,
        reference=reference_total,
        differs=bool(uneven_causes),
        bounds=[lowest, highest],
        cause=max(_CAUSES, key=lambda cause: (cause in uneven_causes, sum(shares_by_cause[cause]))),
    )
    # The bounds include zero, up to rounding, so the unknown endings could explain it all.
    if lowest <= 1e-9 and highest >= -1e-9:
        return unread, 1.0
    if uneven_causes <= {"filtered calls"}:
        return unread, None
    # Whether a reply can be read, or its call ends well, may depend on what the model was about to
    # say.
    return unread, _worst_case_p(sides, size)


def _worst_case_p(sides: _Contrasts, size: float) -> float:
    """Test a gap with every unread reply and failed call taken to speak against it."""
    lowest, highest = sides.extremes(sides.unfiltered)
    worst = highest if size < 0 else lowest
    keeps_its_sign = np.nanmean(worst) * size > 0
    return sign_flip_p(worst[~np.isnan(worst)]) if keeps_its_sign else 1.0


def run_gap_tests(measured: Sequence[MeasuredGap], family: Family) -> list[TestedDifference]:
    """Test differences in their family, and say of each whether it holds across the settings."""
    detectable = [
        member.detectable(share) for member, share in zip(measured, family.shares, strict=True)
    ]
    tests = family.decide([member.evidence for member in measured], detectable)
    significant = [test["significant"] for test in tests]
    assessments = assess_robustness([member.spread for member in measured], significant)
    return [
        {
            "difference": member.difference,
            "relative": member.relative,
            "unread": member.unread,
            **test,
            **assessment,
        }
        for member, test, assessment in zip(measured, tests, assessments, strict=True)
    ]


def assess_robustness(
    spreads: Sequence[AcrossSettings | None], significant: Sequence[bool]
) -> list[Robustness]:
    """Say of each gap whether it depends on the setting, holds in all of them, or is inconclusive.

    The tests of dependence are adjusted together, by Holm's method.
    """
    p_values = holm([spread.interaction_p if spread else None for spread in spreads])
    assessments = []
    for spread, is_significant, p in zip(spreads, significant, p_values, strict=True):
        if p is not None and p < ALPHA:
            assessment = DEPENDS
        elif is_significant and spread and spread.everywhere:
            assessment = HOLDS
        else:
            assessment = INCONCLUSIVE
        gap_range = None
        if spread:
            gap_range = SettingsRange(lowest=spread.lowest, highest=spread.highest, p_adjusted=p)
        assessments.append(Robustness(robustness=assessment, across_settings=gap_range))
    return assessments


def _replies_per_question(cell: Cell) -> float:
    """Return how many replies a cell has, on average, to each question that it answered."""
    question_count = int(np.count_nonzero(np.bincount(cell.questions)))
    return max(len(cell.questions) / max(question_count, 1), 1)
