"""Accuracy, and gaps to the reference: paired by question, and adjusted as one family."""

from typing import Any

import numpy as np

from generation.studyfile.spec import MODEL_FACTOR
from persona_site.reports.outcomes import Cell, Key, Outcomes
from persona_stats.estimate import ALPHA, Estimate, Floats
from persona_stats.means import paired_difference
from persona_stats.multiplicity import holm
from persona_stats.settings import across_settings

HOLDS, DEPENDS, INCONCLUSIVE = "holds across the settings", "depends on the wording", "inconclusive"
UNREAD = ("unparsed", "truncated")
_UNREAD_GAP_WORTH_A_WARNING = 0.02

Row = dict[str, Any]


def accuracy_rows(found: Outcomes) -> list[Row]:
    return [
        {
            "levels": found.named(key),
            "accuracy": cell.share("correct"),
            "outcomes": cell.counts(),
            "failed": found.failed[key],
        }
        for key, cell in found.cells.items()
    ]


def by_question(differences: Floats) -> Floats:
    """Pooled over the settings in which both sides answered, so that a missing call cannot pose as a gap."""
    present = (~np.isnan(differences)).sum(axis=0)
    return np.asarray(np.nansum(differences, axis=0) / np.where(present, present, np.nan))


def paired(differences: Floats, cell: Cell, limit: float = 1) -> Estimate:
    replies = len(cell.questions) / max(int(np.count_nonzero(np.bincount(cell.questions))), 1)
    return paired_difference(by_question(differences), max(replies, 1), limit)


def comparison(found: Outcomes, factor: str, key: Key, other: Key) -> Row:
    levels = {"level": found.named(key)[factor], "reference": found.named(other)[factor]}
    return {"factor": factor, **levels, "within": found.named(key, factor)}


def adjusted(rows: list[Row], name: str = "difference") -> list[Row]:
    tests = sum(row[name].known for row in rows)
    for row, p in zip(rows, holm([row[name].p for row in rows]), strict=True):
        row |= {
            "p_adjusted": p,
            "significant": p is not None and p < ALPHA,
            "detectable": row[name].detectable(tests),
        }
    return rows


def _for_groups(found: Outcomes) -> Outcomes | None:
    """Split over many conditions, a real gap between groups may be too thin to show in any one of them."""
    design = found.design
    kept = [name for name in found.factors if name in (MODEL_FACTOR, design.group, design.pairs and design.pairs.vary)]
    crossed = not any(level.only_with for levels in design.factors.values() for level in levels.values())
    return found.reporting(kept) if design.group and crossed and kept != found.factors else None


def gap_tables(found: Outcomes) -> dict[str, list[Row]]:
    """The gaps in each condition, and the groups' gaps with the other compared factors pooled."""
    coarse = _for_groups(found)
    asked = [(found, *each) for each in found.comparisons()]
    pooled = [(coarse, *each) for each in coarse.comparisons() if each[0] == found.design.group] if coarse else []
    rows = _gap_rows([*asked, *pooled])
    changes = adjusted([*(_narrowing_rows(coarse) if coarse else ()), *_narrowing_rows(found)])
    return {"gaps": rows[: len(asked)], "pooled_gaps": rows[len(asked) :], "gap_changes": changes}


def _gap_rows(asked: list[tuple[Outcomes, str, Key, Key]]) -> list[Row]:
    rows, spreads = [], []
    for found, factor, key, other in asked:
        cell, base = found.cells[key], found.cells[other]
        own, reference = found.grid(cell, "correct"), found.grid(base, "correct")
        gap = paired(own - reference, cell)
        row = comparison(found, factor, key, other) | {"difference": gap, "relative": None, "unread": None}
        if gap.estimate is not None:
            baseline = float(np.nanmean(by_question(reference + 0 * own)))
            row |= {
                "relative": gap.estimate / baseline if baseline else None,
                "unread": _unread(found, cell, base, gap.estimate),
            }
        rows.append(row)
        spreads.append(across_settings(own - reference))
    interactions = holm([spread.interaction_p if spread else None for spread in spreads])
    for row, spread, p in zip(adjusted(rows), spreads, interactions, strict=True):
        holds = row["significant"] and spread and spread.everywhere
        row["robustness"] = DEPENDS if p is not None and p < ALPHA else HOLDS if holds else INCONCLUSIVE
        row["across_settings"] = spread and {
            "lowest": spread.lowest,
            "highest": spread.highest,
            "p_adjusted": p,
        }
    return rows


def _unread(found: Outcomes, cell: Cell, base: Cell, gap: float) -> Row:
    """Where the gap would lie if every unread reply on one side were right, and on the other wrong."""
    own, reference = found.grid(cell, *UNREAD), found.grid(base, *UNREAD)
    shares = [float(np.nanmean(by_question(a + 0 * b))) for a, b in ((own, reference), (reference, own))]
    differs = (
        abs(shares[0] - shares[1]) >= _UNREAD_GAP_WORTH_A_WARNING or (paired(own - reference, cell).p or 0) < ALPHA
    )
    return {
        "level": shares[0],
        "reference": shares[1],
        "differs": differs,
        "bounds": [gap - shares[1], gap + shares[0]],
    }


def _narrowing_rows(found: Outcomes) -> list[Row]:
    """Whether naming a group changes the gap between the paired levels: a difference of differences."""
    pairs, group = found.design.pairs, found.design.group
    if not pairs or not group or group == pairs.vary:
        return []
    rows = []
    for factor, key, other in found.comparisons():
        corners = [found.changed(k, pairs.vary, level) for k in (key, other) for level in pairs.levels]
        if factor == group and key == corners[0] and all(corner in found.cells for corner in corners):
            a, b, c, d = (found.grid(found.cells[corner], "correct") for corner in corners)
            change = paired((a - b) - (c - d), found.cells[key], limit=2)
            rows.append(
                comparison(found, factor, key, other)
                | {"within": found.named(key, group, pairs.vary), "difference": change}
            )
    return rows
