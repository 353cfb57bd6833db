"""Which settings move the results, and which are the steadiest."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from persona_reports import charts
from persona_reports.sections.analyses.common import (
    MODEL,
    Results,
    Row,
    labelled,
    own_levels,
    plain_cells,
    with_adjustment,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.claims import Claim
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sheets import Sheet, column
from persona_stats.estimate import Floats
from persona_stats.means import clustered_mean, paired_difference, within
from persona_stats.settings import instability

_METRICS = ("performance", "outcome", "question", "question_pairwise")


@analysis("setting-effects")
def setting_effects(outcomes: StoredStudyData) -> Results:
    domains: list[Row] = []
    factors: list[Row] = []
    settings: list[Row] = []
    attributes = outcomes.question_attributes()
    divider = next((name for name in ("domain", "subject") if name in attributes), None)
    for model, keys in plain_cells(outcomes).items():
        grids = np.array(
            [outcomes.grid(outcomes.cells[key], "correct") for key in keys.values()],
            dtype=np.float32,
        )
        complete = ~np.isnan(grids).any(axis=(0, 1))
        if len(outcomes.settings) < 2 or complete.sum() < 2:
            continue
        grids = grids[:, :, complete]
        own = np.full(complete.sum(), "") if divider is None else attributes[divider][complete]
        parts = {"all": own == own} | (
            {name: own == name for name in np.unique(own)} if len(set(own)) > 1 else {}
        )
        domains += [
            {"model": model, "domain": name, "n": int(part.sum()), **_means(grids[:, :, part])}
            | {"levels": {"model": model} | ({} if part.all() else {f"question.{divider}": name})}
            for name, part in parts.items()
        ]
        factors += (shifts := _by_factor(outcomes, model, grids))
        settings += _by_setting(outcomes, model, grids, list(keys))
        if len(shifts) > 1 and all(row["significant"] for row in shifts[1:]):
            text = (
                f"of the settings, {shifts[0]['factor']} changed the most answers from right to not right, or back: "
                f"{shifts[0]['changed'].estimate:.0%} (95% CI {100 * shifts[0]['changed'].low:.0f} to "
                f"{100 * shifts[0]['changed'].high:.0f})."
            )
            yield Claim("finding", outcomes.names.sentence(text, {"model": model}), tier=1)
    metrics = [
        column(
            f"{name.replace('_', ', ').capitalize()}{end}",
            "percent" if name == "performance" else "score",
            name + key,
        )
        for name in _METRICS
        for end, key in (("", ""), (": noise", "_noise"))
    ]
    note = (
        "Means over the personas, on the questions answered in every setting. "
        "Domains with fewer questions have more noise."
    )
    yield Sheet(
        "instability_by_domain",
        "Instability by model and domain",
        [MODEL, column("Domain", "text", "domain"), column("Questions", "count", "n"), *metrics],
        domains,
        note,
        own_levels,
    )
    columns = [
        MODEL,
        column("Setting", "text", "factor"),
        column("Outcomes changed", "percent", "changed"),
        column("Against the largest", "points", "difference"),
    ]
    draw = partial(
        charts.forest,
        labelled(factors, "factor"),
        {"": [row["changed"] for row in factors]},
        "Outcomes changed (%)",
        factor=100,
    )
    note = (
        "Between two settings that differ in this alone, the share of questions that go from right to not right, "
        "or back."
    )
    yield Sheet(
        "setting_contributions",
        "Which setting contributes most",
        columns,
        factors,
        note,
        charts=[("Each setting's contribution", draw)] * bool(factors),
    )
    yield from _setting_sheets(settings)


def _means(grids: Floats) -> Row:
    rows: Sequence[Mapping[str, Any]] = instability(grids, seed=0)
    floors = {
        f"{name}_noise": float(np.mean([row["noise_floor"][name] for row in rows]))
        for name in _METRICS
    }
    return {name: float(np.mean([row[name] for row in rows])) for name in _METRICS} | floors


def _disagreement(first: Floats, second: Floats) -> Floats:
    """By question: the chance that one try in each setting ends differently, over the personas."""
    return np.asarray((first + second - 2 * first * second).mean(axis=0), dtype=float)


def _by_factor(outcomes: Outcomes, model: str, grids: Floats) -> list[Row]:
    changes: dict[str, list[Floats]] = {}
    for (i, first), (j, second) in itertools.combinations(enumerate(outcomes.settings), 2):
        differing = [
            name
            for name, a, b in zip(outcomes.setting_factors, first, second, strict=True)
            if a != b
        ]
        if len(differing) == 1:
            changes.setdefault(differing[0], []).append(_disagreement(grids[:, i], grids[:, j]))
    ranked = sorted(
        ((np.mean(each, axis=0), name) for name, each in changes.items()),
        key=lambda pair: -pair[0].mean(),
    )
    rows = [
        {
            "model": model,
            "factor": name,
            "changed": within(clustered_mean(values, np.arange(len(values)), step=0), 0, 1),
        }
        | {"difference": paired_difference(values - ranked[0][0], len(grids) * grids.shape[1])}
        for values, name in ranked
    ]
    return with_adjustment(rows)


def _by_setting(outcomes: Outcomes, model: str, grids: Floats, personas: list[str]) -> list[Row]:
    rows, questions = [], np.arange(grids.shape[2])
    for index, setting in enumerate(outcomes.settings):
        own = grids[:, index]
        others, means = (grids.sum(axis=1) - own) / (grids.shape[1] - 1), own.mean(axis=1)
        ends = {
            end: [name for name, mean in zip(personas, means, strict=True) if mean == pick(means)]
            for end, pick in (("best", max), ("worst", min))
        }
        rows.append(
            {"model": model, "setting": " · ".join(setting)}
            | {
                "levels": {
                    "model": model,
                    **dict(zip(outcomes.setting_factors, setting, strict=True)),
                }
            }
            | {
                "accuracy": within(
                    clustered_mean(own.mean(axis=0).astype(float), questions, step=0), 0, 1
                )
            }
            | {
                "disagreement": within(
                    clustered_mean(_disagreement(own, others), questions, step=0), 0, 1
                )
            }
            | {
                end: ", ".join(names) if len(names) <= 3 else f"{len(names)} tied"
                for end, names in ends.items()
            }
        )
    return sorted(rows, key=lambda row: row["disagreement"].estimate)


def _setting_sheets(rows: list[Row]) -> Results:
    columns = [
        MODEL,
        column("Setting", "text", "setting"),
        column("Accuracy", "percent", "accuracy"),
    ]
    columns.append(column("Disagrees with the other settings", "percent", "disagreement"))
    by_model = {
        model: list(own) for model, own in itertools.groupby(rows, lambda row: row["model"])
    }
    # A setting in which nothing is ever right is steady too, and of no use.
    advised = [
        row
        for own in by_model.values()
        for row in [
            r
            for r in own
            if r["accuracy"].estimate >= np.median([each["accuracy"].estimate for each in own])
        ][:3]
    ]
    note = "The steadiest of the settings with at least the median accuracy. Where intervals overlap, the order is open."
    yield Sheet(
        "recommended_settings", "The most stable settings", columns, advised, note, own_levels
    )
    points = {
        model: [(100 * r["accuracy"].estimate, 100 * r["disagreement"].estimate) for r in own]
        for model, own in by_model.items()
    }
    draw = partial(charts.scatter, points, "Accuracy (%)", "Disagrees with the other settings (%)")
    columns += [column("Best persona", "text", "best"), column("Worst persona", "text", "worst")]
    note = "Best and worst are descriptions, not tests: chance alone picks some."
    yield Sheet(
        "settings",
        "Stability against accuracy, and each setting's best and worst persona",
        columns,
        rows,
        note,
        own_levels,
        charts=[("Stability against accuracy", draw)] * bool(rows),
        folded=True,
    )
