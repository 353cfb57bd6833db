"""The logit lens and activation patching, as curves over the layers."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from generation.models import Call, Probe
from generation.pipeline.probing import CANDIDATES, discussed_problems, select
from persona_reports import charts
from persona_reports.sections.analyses.common import MODEL, Results, Row
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sheets import Sheet, column
from persona_stats.estimate import Estimate
from persona_stats.means import clustered_mean, proportion, within

FEWEST_PROBLEMS = 5
_RUNS = {
    "no persona": "No persona, right",
    "wrong": "Student, wrong",
    "unsolved": "Control: never solved",
}
_MOMENTS = {"before": "before any solution", "after": "after the solution"}

# By model and curve: for each run, its problem and its value at each layer.
Curves = dict[tuple[str, str], list[tuple[int, dict[int, float]]]]


def probe_results(outcomes: Outcomes) -> Results:
    probes = Probe.objects.filter(
        revision=outcomes.study.revision, call__state=Call.State.DONE
    ).order_by("run", "id")
    stored = probes.values_list(
        "call__model", "run", "trial__question", "trial__condition__levels", "call__text"
    )
    every = [(*row[:-1], json.loads(row[-1])) for row in stored]
    runs = [
        (model, run, problem, result)
        for model, run, problem, _, result in every
        if run != Probe.Run.BLANK
    ]
    rows = [
        {"model": model, "fate": fate, "problems": count}
        for model, fates in select(outcomes.study).problems.items()
        for fate, count in sorted(fates.items())
    ]
    longer = len({problem for _, _, problem, result in runs if result["answer_tokens"] > 1})
    note = (
        f"{longer} probed problems have an answer of several tokens, "
        "which is scored as the product of its tokens' probabilities."
    )
    yield Sheet(
        "probed_problems",
        "Which problems were probed",
        [MODEL, column("Problems", "count", "problems"), column("Which", "text", "fate")],
        rows,
        note,
    )
    chances: Curves = {}
    ranks: Curves = {}
    patches: Curves = {}
    for model, run, problem, result in runs:
        for moment, words in _MOMENTS.items():
            key, lens = (model, f"{_RUNS[run]}, {words}"), result[moment]
            chances.setdefault(key, []).append((problem, dict(enumerate(lens["probability"], 1))))
            ranks.setdefault(key, []).append((problem, _ranks_first(lens)))
        if patching := result.get("patching"):
            for name, words in (
                ("patched", "With the no-persona residual"),
                ("random", "Control: a random vector"),
            ):
                patches.setdefault((model, words), []).append(
                    (problem, {row["layer"]: row[name] for row in patching})
                )
            patches.setdefault((model, "Unpatched"), []).append(
                (problem, {row["layer"]: result["after"]["probability"][-1] for row in patching})
            )
    yield _sheet(
        "lens_probability", "Logit lens: the probability of the right answer", chances, _mean
    )
    yield _sheet(
        "lens_rank",
        f"Logit lens: how often the right answer ranks first of {CANDIDATES}",
        ranks,
        proportion,
        1 / CANDIDATES,
    )
    yield _sheet(
        "patching", "Activation patching: the probability of the right answer", patches, _mean
    )
    yield from _by_move(outcomes, every)


def _by_move(outcomes: Outcomes, runs: list[tuple[Any, ...]]) -> Iterator[Sheet]:
    families, factor = discussed_problems(outcomes.study), outcomes.design.persona_factor
    for number, family in enumerate(sorted(set(families.values())), 1):
        curves: Curves = {}
        for move in outcomes.design.factors[factor]:
            for model, _, problem, levels, result in runs:
                if families.get(problem) == family and levels[factor] == move:
                    curves.setdefault((model, move), []).append(
                        (problem, _ranks_first(result["before"]))
                    )
        title = f"The answer blank after each move, on {family} problems: how often the right answer ranks first"
        yield _sheet(f"lens_by_move_{number}", title, curves, proportion, 1 / CANDIDATES)


def _ranks_first(lens: dict[str, list[float]]) -> dict[int, float]:
    return {layer: rank == 1 for layer, rank in enumerate(lens["rank"], 1)}


def _mean(values: Any, problems: Any) -> Estimate:
    return within(clustered_mean(values, problems, step=0), 0, 1)


def _sheet(
    name: str,
    title: str,
    curves: Curves,
    summarise: Callable[[Any, Any], Estimate],
    chance: float | None = None,
) -> Sheet:
    sizes = {key: len({problem for problem, _ in runs}) for key, runs in curves.items()}
    rows = [
        row
        for key, runs in curves.items()
        if sizes[key] >= FEWEST_PROBLEMS
        for row in _points(*key, runs, summarise)
    ]
    drawings = []
    for model in dict.fromkeys(row["model"] for row in rows):
        series: dict[str, list[tuple[float, Estimate]]] = {}
        for row in (row for row in rows if row["model"] == model):
            series.setdefault(f"{row['curve']} (n = {sizes[model, row['curve']]})", []).append(
                (row["layer"], row["value"])
            )
        drawings.append(
            (
                f"{title}, {model}",
                partial(
                    charts.curves,
                    series,
                    f"Layer of {model}",
                    "Share" if chance else "Probability",
                    chance,
                ),
            )
        )
    few = [f"{curve} ({size})" for (_, curve), size in sizes.items() if size < FEWEST_PROBLEMS]
    note = (
        f"Too few problems qualify for a curve; {FEWEST_PROBLEMS} are needed: {'; '.join(few) or 'there are none'}."
        if few or not rows
        else ""
    )
    columns = [
        MODEL,
        column("Curve", "text", "curve"),
        column("Layer", "count", "layer"),
        column("Value", "percent", "value"),
    ]
    return Sheet(
        name,
        title,
        columns,
        rows,
        f"{note} Intervals are clustered by problem, and n counts problems.".strip(),
        charts=drawings,
        folded=bool(rows),
    )


def _points(
    model: str,
    curve: str,
    runs: list[tuple[int, dict[int, float]]],
    summarise: Callable[[Any, Any], Estimate],
) -> Iterator[Row]:
    problems = np.array([problem for problem, _ in runs])
    for layer in runs[0][1]:
        yield {
            "model": model,
            "curve": curve,
            "layer": layer,
            "value": summarise(np.array([values[layer] for _, values in runs], float), problems),
        }
