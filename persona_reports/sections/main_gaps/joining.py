"""Two studies' tables of observations as one, in which a gap's change is a contrast like any other.

Questions, settings and names that the studies share get one code. Each study's raters stay its own,
which can only overstate what their leanings add to a change.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from persona_reports.sections.main_gaps.measure import MeasuredGroups
from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.observations import NO_NAME, Observations, RatedSample
from persona_stats.scores import Sampling, Scores


class _Questions(NamedTuple):
    """For each row of a joined table, its cluster of questions and whether both studies had it."""

    clusters: Codes
    is_shared: Mask


def joined_table(now: MeasuredGroups, before: MeasuredGroups, label: str | None) -> Observations:
    """Return the rows of one study and then those of an earlier one.

    The earlier study's cells are numbered on from the other's. A row on a question that only one
    study has is put in a further cell, which no contrast uses.
    """
    first = now.tables[label]
    second = before.tables[label]
    sizes = [len(first.values), len(second.values)]
    cell_counts = [len(now.layout.codes), len(before.layout.codes)]
    questions = _joined_questions(now, before)
    cells = np.concatenate([first.cells, second.cells + cell_counts[0]])
    name_texts = sorted({*first.name_texts, *second.name_texts})
    names = [_renamed(table, name_texts) for table in (first, second)]

    rated = None
    if first.rated and second.rated:
        rated = _joined_sample(first.rated, second.rated, questions, cell_counts)
    return replace(
        first,
        values=np.concatenate([first.values, second.values]),
        cells=np.where(questions.is_shared, cells, sum(cell_counts)),
        questions=questions.clusters,
        settings=_joined_settings([now, before], [first, second]),
        setting_levels=(),
        tries=_stacked([first.tries, second.tries], sizes, 0),
        is_constant=_stacked([first.is_constant, second.is_constant], sizes, True),
        names=_stacked(names, sizes, NO_NAME),
        name_texts=name_texts,
        unknown=_stacked([first.unknown, second.unknown], sizes, 0),
        rated=rated,
        provisional=first.provisional or second.provisional,
    )


def _stacked(columns: Sequence[Any], sizes: Sequence[int], default: object) -> Any:
    """Join some columns, any of which may be None to stand for a default. All may be."""
    if all(column is None for column in columns):
        return None
    filled = [
        np.full(size, default) if column is None else column
        for column, size in zip(columns, sizes, strict=True)
    ]
    return np.concatenate(filled)


def _joined_questions(now: MeasuredGroups, before: MeasuredGroups) -> _Questions:
    """Match the studies' questions by key. Those that either study clusters count as one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys = pd.Index(sorted({*now.question_keys, *before.question_keys}))
    members = []
    heads = []
    rows = []
    for study in (now, before):
        places = keys.get_indexer(pd.Index(study.question_keys))
        members.append(places)
        heads.append(places[study.data.units])
        rows.append(places[study.row_questions])

    links = (np.concatenate(members), np.concatenate(heads))
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(keys), len(keys)))
    _, clusters = connected_components(graph, directed=False)
    is_shared = keys.isin(now.question_keys) & keys.isin(before.question_keys)
    row_places = np.concatenate(rows)
    return _Questions(clusters[row_places].astype(np.int64), is_shared[row_places])


def _joined_settings(
    studies: Sequence[MeasuredGroups], tables: Sequence[Observations]
) -> Codes | None:
    """Give the same code to the same setting. If none is shared, each study's are pooled."""
    settings_by_study = [
        [
            frozenset(zip(study.data.setting_factors, setting, strict=True))
            for setting in study.data.settings
        ]
        for study in studies
    ]
    first, second = settings_by_study
    codes = {setting: code for code, setting in enumerate(dict.fromkeys([*first, *second]))}
    if len(codes) == 1 or set(first).isdisjoint(second):
        return None
    columns = []
    for settings, table in zip(settings_by_study, tables, strict=True):
        places = np.zeros(len(table.values), int) if table.settings is None else table.settings
        columns.append(np.array([codes[setting] for setting in settings])[places])
    return np.concatenate(columns)


def _renamed(table: Observations, name_texts: list[str]) -> Codes | None:
    """Return a table's names as places in a longer list."""
    if table.names is None:
        return None
    places = pd.Index(name_texts).get_indexer(pd.Index(table.name_texts))
    # `NO_NAME` is -1, and so picks the last entry.
    return np.asarray(np.append(places, NO_NAME)[table.names])


def _joined_sample(
    first: RatedSample, second: RatedSample, questions: _Questions, cell_counts: list[int]
) -> RatedSample:
    """Join two studies' ratings. Each study's groups are corrected by their own ratings alone."""
    with_excluded = None
    if first.with_excluded or second.with_excluded:
        with_excluded = _joined_scores(
            first.with_excluded or first.scores, second.with_excluded or second.scores, questions
        )
    sizes = [len(first.scores.groups), len(second.scores.groups)]
    return RatedSample(
        _joined_scores(first.scores, second.scores, questions),
        with_excluded,
        failed=_by_cell([first.failed, second.failed], cell_counts),
        filtered=_by_cell([first.filtered, second.filtered], cell_counts),
        is_cut_off=_stacked([first.is_cut_off, second.is_cut_off], sizes, False),
        turns=_stacked([first.turns, second.turns], sizes, 1),
    )


def _by_cell(counts: Sequence[Floats | None], cell_counts: list[int]) -> Floats | None:
    """Join two studies' counts by cell, with none for the cell of unshared questions."""
    joined: Floats | None = _stacked([*counts, None], [*cell_counts, 1], 0.0)
    return joined


def _joined_scores(first: Scores, second: Scores, questions: _Questions) -> Scores:
    """Join two studies' scores, with a further group for the items on unshared questions."""
    sizes = [len(first.groups), len(second.groups)]
    groups = np.concatenate([first.groups, second.groups + len(first.group_names)])
    unshared_group = len(first.group_names) + len(second.group_names)
    rater_count = int(first.raters.max(initial=-1)) + 1

    def masks(read: Callable[[Sampling], Mask | None], *, default: bool) -> Mask | None:
        joined: Mask | None = _stacked(
            [read(first.sampling), read(second.sampling)], sizes, default
        )
        return joined

    sampling = replace(
        first.sampling,
        drawable=masks(lambda sampling: sampling.drawable, default=True),
        drawn=masks(lambda sampling: sampling.drawn, default=True),
        skipped=masks(lambda sampling: sampling.skipped, default=False),
    )
    return Scores(
        groups=np.where(questions.is_shared, groups, unshared_group),
        clusters=questions.clusters,
        weights=np.concatenate([first.weights, second.weights]),
        judges=_joined_predictors(first, second),
        items=np.concatenate([first.items, second.items + sizes[0]]),
        raters=np.concatenate([first.raters, second.raters + rater_count]),
        values=np.concatenate([first.values, second.values]),
        group_names=[str(group) for group in range(unshared_group + 1)],
        measurement=first.measurement,
        sampling=sampling,
    )


def _joined_predictors(first: Scores, second: Scores) -> dict[str, Floats]:
    """Match what predicts the studies' ratings by place, since their judges may differ."""
    sizes = [len(first.groups), len(second.groups)]
    by_study = []
    for scores in (first, second):
        predictors = scores.judges.values() if scores.predictors is None else scores.predictors
        by_study.append(dict(enumerate(predictors)))
    return {
        str(place): _stacked([predictors.get(place) for predictors in by_study], sizes, np.nan)
        for place in range(max(map(len, by_study)))
    }
