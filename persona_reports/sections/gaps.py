"""A difference in accuracy, paired by question, and how much of it replies of unknown worth could explain."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from persona_reports.sections.hypotheses import Key
from persona_reports.sections.outcomes import Cell, CountedOutcomes
from persona_reports.sections.types import Robustness, SettingsRange, TestedDifference, Unread
from persona_stats.estimate import ALPHA, Estimate, Floats, Mask
from persona_stats.means import paired_difference, sign_flip_p
from persona_stats.multiplicity import Evidence, Family, holm
from persona_stats.power import PairedShares
from persona_stats.results import Caution
from persona_stats.settings import AcrossSettings, across_settings

HOLDS, DEPENDS, INCONCLUSIVE = "holds across the settings", "depends on the wording", "inconclusive"
_CAUSES: dict[Caution, tuple[str, ...]] = {
    "unread replies": ("unparsed", "truncated"),
    "failed calls": ("failed",),
    "filtered calls": ("filtered",),
}
_UNKNOWN = tuple(ending for endings in _CAUSES.values() for ending in endings)
_UNEVEN = 0.02


class Measured(NamedTuple):
    """A difference in accuracy, before it is `tested` in its family."""

    difference: Estimate
    relative: float | None = None
    unread: Unread | None = None
    spread: AcrossSettings | None = None
    # The p-value once the replies of unknown worth are taken to speak against the gap.
    strict_p: float | None = None
    shares: PairedShares | None = None

    @property
    def evidence(self) -> Evidence:
        p = self.difference.p
        if self.unread is None or self.strict_p is None or p is None or self.strict_p <= p:
            return Evidence(p, p)
        return Evidence(p, self.strict_p, self.unread["cause"])

    def detectable(self, share: float) -> float | None:
        if not share:
            return None
        return (
            self.shares.detectable(ALPHA * share)
            if self.shares
            else self.difference.detectable(1 / share)
        )


def by_question(differences: Floats) -> Floats:
    """Pooled over the settings in which both sides answered, so that a missing call cannot pose as a gap."""
    present = (~np.isnan(differences)).sum(axis=0)
    return np.asarray(np.nansum(differences, axis=0) / np.where(present, present, np.nan))


def paired(differences: Floats, cell: Cell, limit: float = 1) -> Estimate:
    return paired_difference(by_question(differences), _replies_per_question(cell), limit)


def simple_gap(outcomes: CountedOutcomes, keys: Sequence[Key], others: Sequence[Key]) -> Estimate:
    """Some cells' accuracy less others', to be shown and not tested."""
    own, reference = (
        [outcomes.grid(outcomes.cells[key], "correct") for key in side] for side in (keys, others)
    )
    return paired(
        np.concatenate(own) - np.concatenate(reference),
        Cell.pooled([outcomes.cells[key] for key in keys]),
    )


def gap(
    outcomes: CountedOutcomes, *contrasts: Sequence[Key], questions: Mask | slice = slice(None)
) -> Measured:
    """A contrast lists the cells that are added, and then as many that are taken away. Several are averaged."""
    half = len(contrasts[0]) // 2

    def sides(cell_of: Callable[[Key], Cell], *endings: str) -> list[Floats]:
        """Each side's share of these endings, by contrast and setting together, and by question."""
        grids = np.array(
            [
                [outcomes.grid(cell_of(key), *endings)[:, questions] for key in keys]
                for keys in contrasts
            ]
        )
        return [np.concatenate(side.sum(axis=1)) for side in (grids[:, :half], grids[:, half:])]

    own, reference = sides(outcomes.cells.__getitem__, "correct")
    first = Cell.pooled([outcomes.cells[keys[0]] for keys in contrasts])
    difference = paired(own - reference, first, limit=half)
    spread = across_settings(
        by_question((own - reference).reshape(len(contrasts), len(outcomes.settings), -1))
    )
    if (size := difference.estimate) is None:
        return Measured(difference, spread=spread)
    shares = PairedShares(
        by_question(own + 0 * reference),
        by_question(reference + 0 * own),
        _replies_per_question(first),
    )
    baseline = float(np.nanmean(shares.reference))
    unread, strict_p = (
        Unread(level=0, reference=0, differs=False, bounds=[size, size], cause=None),
        None,
    )
    if any(outcomes.ended[key].having(*_UNKNOWN).any() for keys in contrasts for key in keys):
        unread, strict_p = _unknown_replies(outcomes, sides, first, size)
    relative = size / baseline if baseline and half == 1 else None
    return Measured(difference, relative, unread, spread, strict_p, shares if half == 1 else None)


def _unknown_replies(
    outcomes: CountedOutcomes, sides: Callable[..., list[Floats]], first: Cell, size: float
) -> tuple[Unread, float | None]:
    """Where the gap would lie if every such reply on one side were right, and on the other wrong."""

    def extremes(cell_of: Callable[[Key], Cell]) -> tuple[Floats, Floats]:
        least, most = sides(cell_of, "correct"), sides(cell_of, "correct", *_UNKNOWN)
        return by_question(least[0] - most[1]), by_question(most[0] - least[1])

    shares, uneven = {}, set()
    for cause, endings in _CAUSES.items():
        own, reference = sides(outcomes.ended.__getitem__, *endings)
        shares[cause] = [
            float(np.nanmean(by_question(a + 0 * b)))
            for a, b in ((own, reference), (reference, own))
        ]
        if (
            abs(shares[cause][0] - shares[cause][1]) >= _UNEVEN
            or (paired(own - reference, first).p or 0) < ALPHA
        ):
            uneven.add(cause)
    low, high = (float(np.nanmean(each)) for each in extremes(outcomes.ended.__getitem__))
    level, reference_share = np.sum(list(shares.values()), axis=0).tolist()
    cause = max(shares, key=lambda each: (each in uneven, sum(shares[each])))
    unread = Unread(
        level=level,
        reference=reference_share,
        differs=bool(uneven),
        bounds=[low, high],
        cause=cause,
    )
    if low <= 1e-9 and high >= -1e-9:
        return unread, 1.0
    if not uneven - {"filtered calls"}:
        return unread, None
    # Whether a reply can be read, or its call ends well, may depend on what the model was about to say.
    worst = extremes(
        lambda key: outcomes.ended[key].where(~outcomes.ended[key].having("filtered"))
    )[size < 0]
    return unread, sign_flip_p(worst[~np.isnan(worst)]) if np.nanmean(worst) * size > 0 else 1.0


def tested(measured: Sequence[Measured], family: Family) -> list[TestedDifference]:
    """Adjusts a family, and says of each difference whether it holds across the settings."""
    sizes = [each.detectable(share) for each, share in zip(measured, family.shares, strict=True)]
    tests = family.decide([each.evidence for each in measured], sizes)
    verdicts = robustness(
        [each.spread for each in measured], [test["significant"] for test in tests]
    )
    return [
        {
            "difference": each.difference,
            "relative": each.relative,
            "unread": each.unread,
            **test,
            **verdict,
        }
        for each, test, verdict in zip(measured, tests, verdicts, strict=True)
    ]


def robustness(
    spreads: Sequence[AcrossSettings | None], significant: Sequence[bool]
) -> list[Robustness]:
    interactions, verdicts = (
        holm([spread.interaction_p if spread else None for spread in spreads]),
        [],
    )
    for spread, is_significant, p in zip(spreads, significant, interactions, strict=True):
        holds = is_significant and spread and spread.everywhere
        verdict = DEPENDS if p is not None and p < ALPHA else HOLDS if holds else INCONCLUSIVE
        across = (
            SettingsRange(lowest=spread.lowest, highest=spread.highest, p_adjusted=p)
            if spread
            else None
        )
        verdicts.append(Robustness(robustness=verdict, across_settings=across))
    return verdicts


def _replies_per_question(cell: Cell) -> float:
    return max(len(cell.questions) / max(int(np.count_nonzero(np.bincount(cell.questions))), 1), 1)
