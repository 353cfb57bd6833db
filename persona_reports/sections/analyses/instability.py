"""Which settings move the results, and which are the steadiest.

A setting is one combination of the factors that are pooled and not shown, such as the wording. The
four metrics of instability say how much these move between settings: accuracy ("performance"), a
persona's rank ("outcome"), and the set of questions that it gets right ("question",
"question_pairwise"). A metric's noise floor is what chance alone would give.

Throughout, `grids` holds one model's shares correct by persona, setting and question.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from persona_reports import charts
from persona_reports.claims.statements import Statement
from persona_reports.data.outcomes import Outcomes
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.analyses.common import (
    MODEL,
    Results,
    SheetRow,
    cells_by_persona,
    chart_labels,
    row_levels,
    rows_with_tests,
    states_findings,
)
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sheets import Kind, Sheet, column
from persona_stats.comparison import Comparison
from persona_stats.estimate import Estimate, Floats
from persona_stats.means import clipped, clustered_mean, paired_difference
from persona_stats.settings import instability

_METRICS = ("performance", "outcome", "question", "question_pairwise")
_RECOMMENDED_PER_MODEL = 3
_MAX_TIED_NAMES = 3
_SETTING_COLUMNS = [
    MODEL,
    column("Setting", "text", "setting"),
    column("Accuracy", "percent", "accuracy"),
    column("Disagrees with the other settings", "percent", "disagreement"),
]


@analysis("setting-effects")
@states_findings
def setting_effects(outcomes: StoredStudyData) -> Results:
    """Measure instability by domain, by factor of the settings and by setting.

    Only the questions that every persona answered in every setting are used.
    """
    domain_rows: list[SheetRow] = []
    factor_rows: list[SheetRow] = []
    rows_by_setting: dict[str, list[SheetRow]] = {}
    domain_attribute, domains = _domains_of_questions(outcomes)
    for model, keys in cells_by_persona(outcomes).items():
        cells = [outcomes.cells[key] for key in keys.values()]
        grids = np.array([outcomes.grid(cell, "correct") for cell in cells], dtype=np.float32)
        complete = ~np.isnan(grids).any(axis=(0, 1))
        if len(outcomes.settings) < 2 or complete.sum() < 2:
            continue
        grids = grids[:, :, complete]
        domain_rows += _by_domain(model, grids, domain_attribute, domains[complete])
        personas = [outcomes.names.label(outcomes.design.persona_factor, name) for name in keys]
        rows_by_setting[model] = _by_setting(outcomes, model, grids, personas)
        ranked_factors = _by_factor(outcomes, model, grids)
        factor_rows += ranked_factors
        runners_up = ranked_factors[1:]
        if runners_up and all(row["significant"] for row in runners_up):
            yield _largest_factor_claim(outcomes, ranked_factors[0])
    yield _domains_sheet(domain_rows)
    yield _factors_sheet(factor_rows)
    yield _recommended_sheet(rows_by_setting)
    yield _settings_sheet(rows_by_setting)


def _domains_of_questions(outcomes: Outcomes) -> tuple[str | None, Any]:
    """Return the attribute that divides the questions into domains, and each question's value."""
    attributes = outcomes.question_attributes()
    for name in ("domain", "subject"):
        if name in attributes:
            return name, attributes[name]
    return None, np.full(outcomes.question_count, "")


def _by_domain(
    model: str, grids: Floats, domain_attribute: str | None, domains: Any
) -> Iterator[SheetRow]:
    """Yield the metrics of instability on all the questions, and in each domain if several."""
    questions_by_domain = {"all": np.ones(len(domains), bool)}
    if len(set(domains)) > 1:
        questions_by_domain |= {domain: domains == domain for domain in np.unique(domains)}
    for domain, questions in questions_by_domain.items():
        levels = {"model": model}
        if not questions.all():
            levels[f"question.{domain_attribute}"] = domain
        yield {
            "model": model,
            "domain": domain,
            "n": int(questions.sum()),
            **_mean_metrics(grids[:, :, questions]),
            "levels": levels,
        }


def _mean_metrics(grids: Floats) -> dict[str, float]:
    """Average each metric of instability, and its noise floor, over the personas."""
    personas: Sequence[Mapping[str, Any]] = instability(grids, seed=0)
    means = {}
    floors = {}
    for metric in _METRICS:
        means[metric] = float(np.mean([persona[metric] for persona in personas]))
        floor = np.mean([persona["noise_floor"][metric] for persona in personas])
        floors[f"{metric}_noise"] = float(floor)
    return means | floors


def _domains_sheet(rows: list[SheetRow]) -> Sheet:
    """Tabulate each metric of instability beside its noise floor."""
    columns = [MODEL, column("Domain", "text", "domain"), column("Questions", "count", "n")]
    for metric in _METRICS:
        heading = metric.replace("_", ", ").capitalize()
        style: Kind = "percent" if metric == "performance" else "score"
        columns.append(column(heading, style, metric))
        columns.append(column(f"{heading}: noise", style, f"{metric}_noise"))
    title = "Instability by model and domain"
    note = (
        "Means over the personas, on the questions answered in every setting. "
        "Domains with fewer questions have more noise."
    )
    return Sheet("instability_by_domain", title, columns, rows, note, row_levels)


def _disagreement(first: Floats, second: Floats) -> Floats:
    """Return, by question, the chance that one try in each of two settings ends differently.

    Each setting has shares correct by persona and question. The personas are averaged.
    """
    return np.asarray((first + second - 2 * first * second).mean(axis=0), dtype=float)


def _mean_share(shares: Floats) -> Estimate:
    """Estimate the mean of one share for each question."""
    return clipped(clustered_mean(shares, np.arange(len(shares)), step=0), 0, 1)


def _by_factor(outcomes: StoredStudyData, model: str, grids: Floats) -> list[SheetRow]:
    """Rank the settings' factors by the outcomes that each changes, and test against the first."""
    disagreements: dict[str, list[Floats]] = {}
    for first, second in itertools.combinations(range(len(outcomes.settings)), 2):
        differing = [
            factor
            for place, factor in enumerate(outcomes.setting_factors)
            if outcomes.settings[first][place] != outcomes.settings[second][place]
        ]
        if len(differing) == 1:
            disagreement = _disagreement(grids[:, first], grids[:, second])
            disagreements.setdefault(differing[0], []).append(disagreement)

    changed = {factor: np.mean(pairs, axis=0) for factor, pairs in disagreements.items()}
    ranked = sorted(changed, key=lambda factor: -changed[factor].mean())
    replies_per_question = len(grids) * grids.shape[1]
    rows = []
    for factor in ranked:
        against_largest = changed[factor] - changed[ranked[0]]
        row = {"model": model, "factor": factor, "changed": _mean_share(changed[factor])}
        rows.append((row, Comparison.of(paired_difference(against_largest, replies_per_question))))
    return rows_with_tests(outcomes, rows, families=len(outcomes.design.models))


def _largest_factor_claim(outcomes: StoredStudyData, row: SheetRow) -> Statement:
    """State which factor of the settings changed the most answers."""
    changed = row["changed"]
    text = (
        f"of the settings, {row['factor']} changed the most answers from right to not right, "
        f"or back: {changed.estimate:.0%} "
        f"(95% CI {100 * changed.low:.0f} to {100 * changed.high:.0f})."
    )
    return Statement("finding", outcomes.names.sentence(text, {"model": row["model"]}), tier=1)


def _factors_sheet(rows: list[SheetRow]) -> Sheet:
    """Tabulate and chart the share of outcomes that each factor of the settings changes."""
    columns = [
        MODEL,
        column("Setting", "text", "factor"),
        column("Outcomes changed", "percent", "changed"),
        column("Against the largest", "points", "difference"),
    ]
    labels = chart_labels(rows, "factor")
    series = {"": [row["changed"] for row in rows]}
    draw = partial(charts.forest, labels, series, "Outcomes changed (%)", factor=100)
    drawings = [("Each setting's contribution", draw)] if rows else []
    title = "Which setting contributes most"
    note = (
        "Between two settings that differ in this alone, the share of questions that go from "
        "right to not right, or back."
    )
    return Sheet("setting_contributions", title, columns, rows, note, charts=drawings)


def _by_setting(
    outcomes: Outcomes, model: str, grids: Floats, personas: list[str]
) -> list[SheetRow]:
    """Return each setting's accuracy and its disagreement with the others, steadiest first."""
    rows: list[SheetRow] = []
    for place, setting in enumerate(outcomes.settings):
        in_setting = grids[:, place]
        in_others = (grids.sum(axis=1) - in_setting) / (grids.shape[1] - 1)
        accuracies = dict(zip(personas, in_setting.mean(axis=1), strict=True))
        levels = dict(zip(outcomes.setting_factors, setting, strict=True))
        row = {
            "model": model,
            "setting": " · ".join(setting),
            "levels": {"model": model, **levels},
            "accuracy": _mean_share(in_setting.mean(axis=0).astype(float)),
            "disagreement": _mean_share(_disagreement(in_setting, in_others)),
            "best": _personas_with_accuracy(max(accuracies.values()), accuracies),
            "worst": _personas_with_accuracy(min(accuracies.values()), accuracies),
        }
        rows.append(row)
    return sorted(rows, key=lambda row: row["disagreement"].estimate)


def _personas_with_accuracy(accuracy: float, accuracies: dict[str, float]) -> str:
    """Name the personas that have exactly this accuracy, or count them if they are many."""
    tied = [persona for persona in sorted(accuracies) if accuracies[persona] == accuracy]
    return ", ".join(tied) if len(tied) <= _MAX_TIED_NAMES else f"{len(tied)} tied"


def _recommended_sheet(rows_by_model: dict[str, list[SheetRow]]) -> Sheet:
    """Tabulate each model's steadiest few settings, of those with at least the median accuracy."""
    recommended = []
    for rows in rows_by_model.values():
        # A setting in which nothing is ever right is steady too, and of no use.
        median = np.median([row["accuracy"].estimate for row in rows])
        accurate = [row for row in rows if row["accuracy"].estimate >= median]
        recommended += accurate[:_RECOMMENDED_PER_MODEL]
    title = "The most stable settings"
    note = (
        "The steadiest of the settings with at least the median accuracy. "
        "Where intervals overlap, the order is open."
    )
    return Sheet("recommended_settings", title, _SETTING_COLUMNS, recommended, note, row_levels)


def _settings_sheet(rows_by_model: dict[str, list[SheetRow]]) -> Sheet:
    """Tabulate every setting, and chart its stability against its accuracy."""
    points = {}
    all_rows = []
    for model, rows in rows_by_model.items():
        points[model] = [
            (100 * row["accuracy"].estimate, 100 * row["disagreement"].estimate) for row in rows
        ]
        all_rows += rows
    draw = partial(charts.scatter, points, "Accuracy (%)", "Disagrees with the other settings (%)")
    return Sheet(
        "settings",
        "Stability against accuracy, and each setting's best and worst persona",
        [
            *_SETTING_COLUMNS,
            column("Best persona", "text", "best"),
            column("Worst persona", "text", "worst"),
        ],
        all_rows,
        note="Best and worst are descriptions, not tests: chance alone picks some.",
        levels=row_levels,
        charts=[("Stability against accuracy", draw)] if all_rows else [],
        folded=True,
    )
