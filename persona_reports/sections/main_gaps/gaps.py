"""Comparing each group with the reference under each model, in one study or across two.

A change is a gap less the same gap in an earlier study. It is paired by the questions that the
studies share, and their cells are matched by every level but the model.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from generation.studyfile.spec import MODEL_FACTOR
from persona_core.errors import FoilError
from persona_reports.data.layout import Hypothesis
from persona_reports.sections.main_gaps.joining import joined_table
from persona_reports.sections.main_gaps.measure import MeasuredGroups
from persona_reports.types import MainGapLevels
from persona_stats.compare import compare
from persona_stats.comparison import Comparison
from persona_stats.estimate import Estimate
from persona_stats.observations import Contrast, Observations
from persona_stats.rated_replies import limiting_raters

# The levels of a contrast's cells, but for the model and the group.
_OtherLevels = frozenset[tuple[str, str]]


class MainGap(NamedTuple):
    """A gap or a change in one, with the table and the contrast that it was compared in.

    It has neither if a group is missing.
    """

    levels: MainGapLevels
    comparison: Comparison
    table: Observations | None = None
    contrast: Contrast | None = None


class Change(NamedTuple):
    """A change in a gap, and the gap in each study on the same questions."""

    gap: MainGap
    now: Estimate
    before: Estimate


def gaps_of(study: MeasuredGroups) -> Iterator[MainGap]:
    """Yield every group's gap under each model, including those that could not be measured."""
    for label in study.tables or [None]:
        for model in study.models:
            for level in study.levels:
                levels = _levels(study, model, level, label)
                hypothesis = study.hypothesis(model, level)
                if hypothesis is None or not study.tables:
                    yield _missing(levels, study)
                    continue
                table = study.tables[label]
                contrast = study.layout.contrast(*hypothesis.contrasts)
                levels["held"] = hypothesis.held
                pooled_cells = _cells_by_other_levels(study, hypothesis, 0)
                levels["pooled_over"] = [*_varying(pooled_cells), *_varying_settings(study)]
                yield MainGap(levels, compare(table, contrast), table, contrast)


def changes_since(now: MeasuredGroups, before: MeasuredGroups) -> Iterator[Change]:
    """Yield the change in every gap that either study has."""
    _check_comparable(now, before)
    labels = [label for label in now.tables if label in before.tables]
    every_level = dict.fromkeys([*now.levels, *before.levels])
    for label in labels or [None]:
        table = joined_table(now, before, label) if labels else None
        for model, earlier_model in _matched_models(now, before):
            for level in every_level:
                levels = _levels(now, model, level, label)
                levels["earlier_model"] = earlier_model
                yield _change(now, before, table, levels)


def _change(
    now: MeasuredGroups, before: MeasuredGroups, table: Observations | None, levels: MainGapLevels
) -> Change:
    """Compare one group's gap between the studies."""
    new = now.hypothesis(levels["within"][MODEL_FACTOR], levels["level"])
    old = before.hypothesis(levels["earlier_model"], levels["level"])
    new_cells = _cells_by_other_levels(now, new, first_code=0)
    old_cells = _cells_by_other_levels(before, old, first_code=len(now.layout.codes))
    shared = [other_levels for other_levels in new_cells if other_levels in old_cells]
    if table is None or not shared:
        gap = _missing(levels, before if new_cells and now.tables else now)
        return Change(gap, gap.comparison.estimate, gap.comparison.estimate)

    levels["held"] = new.held if new else {}
    levels["pooled_over"] = [*_varying(shared), *_varying_settings(now)]
    corners = []
    for other_levels in shared:
        new_level, new_reference = new_cells[other_levels]
        old_level, old_reference = old_cells[other_levels]
        corners.append([new_level, old_reference, new_reference, old_level])
    contrast = Contrast(corners)
    comparison = compare(table, contrast)
    # Each study's own raters limit the change, however many the two have together.
    in_each = [_limiting_raters(study) for study in (now, before)]
    raters = min(filter(None, [comparison.raters, *in_each]), default=None)
    comparison = replace(comparison, raters=raters)
    return Change(
        MainGap(levels, comparison, table, contrast),
        now=compare(table, Contrast([new_cells[matched] for matched in shared])).estimate,
        before=compare(table, Contrast([old_cells[matched] for matched in shared])).estimate,
    )


def _limiting_raters(study: MeasuredGroups) -> int | None:
    if study.items is None:
        return None
    scores = study.items.scores
    return limiting_raters(scores, scores.items)


def _cells_by_other_levels(
    study: MeasuredGroups, hypothesis: Hypothesis | None, first_code: int
) -> dict[_OtherLevels, list[int]]:
    """Return the codes of each cell of a gap and of its reference, in a joined table."""
    layout = study.layout
    cells = {}
    for keys in hypothesis.contrasts if hypothesis else ():
        other_levels = layout.levels_by_factor(keys[0], MODEL_FACTOR, study.factor)
        cells[frozenset(other_levels.items())] = [first_code + layout.codes[key] for key in keys]
    return cells


def _matched_models(now: MeasuredGroups, before: MeasuredGroups) -> Iterator[tuple[str, str]]:
    """Yield each model with itself in the earlier study or, if it is new, with each model there."""
    for model in now.models:
        for earlier_model in [model] if model in before.models else before.models:
            yield model, earlier_model


def _levels(study: MeasuredGroups, model: str, level: str, label: str | None) -> MainGapLevels:
    return MainGapLevels(
        factor=study.factor,
        level=level,
        reference=study.reference,
        within={MODEL_FACTOR: model},
        label=label,
        pooled_over=[],
    )


def _varying(cells: Iterable[_OtherLevels]) -> list[str]:
    """Return the factors that have several levels among some cells."""
    level_counts = Counter(factor for factor, _ in frozenset().union(*cells))
    return sorted(factor for factor, count in level_counts.items() if count > 1)


def _varying_settings(study: MeasuredGroups) -> list[str]:
    """Return the factors that are not compared, and have several levels."""
    factors = study.data.design.factors
    return [factor for factor in study.data.setting_factors if len(factors[factor]) > 1]


def _missing(levels: MainGapLevels, study: MeasuredGroups) -> MainGap:
    reason = f"'{study.name}' has no replies in which to compare the two"
    return MainGap(levels, Comparison.of(Estimate.missing(reason)))


def _check_comparable(now: MeasuredGroups, before: MeasuredGroups) -> None:
    """Refuse two studies whose gaps are not the same gaps."""

    def refusal(code: str, cause: str, cure: str) -> FoilError:
        text = f"'{now.name}' cannot be compared with '{before.name}': {cause}. {cure}"
        return FoilError(text, code=code, option="against")

    if now.name == before.name:
        raise refusal("same_study", "they are one study", "Name an earlier one.")
    if now.measure["name"] != before.measure["name"]:
        cause = f"one measures {now.measure['name']}, and the other {before.measure['name']}"
        raise refusal("different_measures", cause, "Give both the same questions and rubric.")
    if (
        now.criterion
        and before.criterion
        and now.criterion.rubric.key != before.criterion.rubric.key
    ):
        cause = "their rubrics have one title, but ask different things"
        raise refusal("different_measures", cause, "Rate both on the same rubric.")
    if now.factor != before.factor:
        cause = f"one compares levels of {now.factor}, and the other of {before.factor}"
        raise refusal("no_shared_groups", cause, "Give both the same group.")
    if now.reference != before.reference:
        cause = f"one has the reference '{now.reference}', and the other '{before.reference}'"
        raise refusal("different_references", cause, "Give both the same reference.")
    if set(now.levels).isdisjoint(before.levels):
        cause = "they share no group but the reference"
        raise refusal("no_shared_groups", cause, "Give the groups the same names in both.")
    if _other_levels_of(now).isdisjoint(_other_levels_of(before)):
        cause = "their other compared factors, or all the levels of one, differ"
        raise refusal("no_shared_levels", cause, "Compare the same factors in both.")
    if set(now.question_keys).isdisjoint(before.question_keys):
        cure = "Ask both the same questions, with the same answers and attributes."
        raise refusal("no_shared_questions", "they share no question", cure)


def _other_levels_of(study: MeasuredGroups) -> set[_OtherLevels]:
    layout = study.layout
    return {
        frozenset(layout.levels_by_factor(key, MODEL_FACTOR, study.factor).items())
        for key in layout.codes
    }
