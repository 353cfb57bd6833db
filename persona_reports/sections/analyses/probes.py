"""Probes of a local model's layers, as curves: the logit lens and activation patching.

The logit lens reads the probability of the right answer off each layer. Activation patching puts
one layer's state from a reply with no persona into a persona's wrong reply, and reads that
probability at the end. A sheet is a table with its note and charts.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from generation.models import Call, Probe
from generation.pipeline.probing import CANDIDATES, discussed_problems, select
from persona_reports import charts
from persona_reports.data.outcomes import Outcomes
from persona_reports.sections.analyses.common import MODEL, Results, SheetRow
from persona_reports.sheets import Sheet, column
from persona_reports.types import Levels
from persona_stats.estimate import Codes, Estimate, Floats
from persona_stats.means import clipped, clustered_mean, proportion

# A curve that rests on fewer problems is not shown.
MIN_PROBLEMS = 5
_RUN_NAMES = {
    "no persona": "No persona, right",
    "wrong": "Student, wrong",
    "unsolved": "Control: never solved",
}
_MOMENT_NAMES = {"before": "before any solution", "after": "after the solution"}
_PATCH_NAMES = {"patched": "With the no-persona residual", "random": "Control: a random vector"}


class _ProbeResult(NamedTuple):
    """A finished probe. `run` says which kind of reply was probed, and `readings` is its JSON."""

    model: str
    run: str
    problem: int
    levels: Levels
    readings: dict[str, Any]


class _Trace(NamedTuple):
    """One probe's value at each layer."""

    problem: int
    by_layer: dict[int, float]


# The traces that make up each curve, by model and the curve's name.
_Curves = dict[tuple[str, str], list[_Trace]]
# Estimates a layer's point from the traces' values there, and their problems.
_Summary = Callable[[Floats, Codes], Estimate]


def probe_results(outcomes: Outcomes) -> Results:
    """Yield the sheets of the probed problems, the logit lens and activation patching."""
    probes = _finished_probes(outcomes)
    # A "blank" probe reads only the empty answer, before any solution is written.
    of_solutions = [probe for probe in probes if probe.run != Probe.Run.BLANK]
    yield _problems_sheet(outcomes, of_solutions)

    title = "Logit lens: the probability of the right answer"
    curves = _lens_curves(of_solutions, _probabilities)
    yield _curves_sheet("lens_probability", title, curves, _mean_probability)

    title = f"Logit lens: how often the right answer ranks first of {CANDIDATES}"
    curves = _lens_curves(of_solutions, _ranks_first)
    yield _curves_sheet("lens_rank", title, curves, proportion, chance=1 / CANDIDATES)

    title = "Activation patching: the probability of the right answer"
    yield _curves_sheet("patching", title, _patching_curves(of_solutions), _mean_probability)
    yield from _sheets_by_move(outcomes, probes)


def _finished_probes(outcomes: Outcomes) -> list[_ProbeResult]:
    """Read the probes of the study's current revision whose calls are done."""
    probes = Probe.objects.filter(revision=outcomes.study.revision, call__state=Call.State.DONE)
    stored = probes.order_by("run", "id").values_list(
        "call__model", "run", "trial__question", "trial__condition__levels", "call__text"
    )
    return [
        _ProbeResult(model, run, problem, levels, json.loads(text))
        for model, run, problem, levels, text in stored
    ]


def _problems_sheet(outcomes: Outcomes, probes: list[_ProbeResult]) -> Sheet:
    """Tabulate how many problems were probed, and why the others were not."""
    rows = [
        {"model": model, "fate": fate, "problems": count}
        for model, fates in select(outcomes.study).problems.items()
        for fate, count in sorted(fates.items())
    ]
    with_long_answers = {probe.problem for probe in probes if probe.readings["answer_tokens"] > 1}
    note = (
        f"{len(with_long_answers)} probed problems have an answer of several tokens, "
        "which is scored as the product of its tokens' probabilities."
    )
    columns = [MODEL, column("Problems", "count", "problems"), column("Which", "text", "fate")]
    return Sheet("probed_problems", "Which problems were probed", columns, rows, note)


def _lens_curves(
    probes: list[_ProbeResult], read: Callable[[dict[str, list[float]]], dict[int, float]]
) -> _Curves:
    """Gather a curve for each kind of run, before and after its solution."""
    curves: _Curves = defaultdict(list)
    for probe in probes:
        for moment, moment_name in _MOMENT_NAMES.items():
            name = f"{_RUN_NAMES[probe.run]}, {moment_name}"
            curves[probe.model, name].append(_Trace(probe.problem, read(probe.readings[moment])))
    return curves


def _patching_curves(probes: list[_ProbeResult]) -> _Curves:
    """Gather the curves with each kind of patch, and a flat one with none."""
    curves: _Curves = defaultdict(list)
    for probe in probes:
        patches = probe.readings.get("patching")
        if not patches:
            continue
        for kind, name in _PATCH_NAMES.items():
            by_layer = {patch["layer"]: patch[kind] for patch in patches}
            curves[probe.model, name].append(_Trace(probe.problem, by_layer))
        unpatched = probe.readings["after"]["probability"][-1]
        by_layer = {patch["layer"]: unpatched for patch in patches}
        curves[probe.model, "Unpatched"].append(_Trace(probe.problem, by_layer))
    return curves


def _sheets_by_move(outcomes: Outcomes, probes: list[_ProbeResult]) -> Iterator[Sheet]:
    """Yield a sheet for each kind of problem, with a curve for each of the tutor's moves.

    A problem's kind is its "family". A move is one way of helping, and a level of the persona
    factor.
    """
    family_of_problem = discussed_problems(outcomes.study)
    factor = outcomes.design.persona_factor
    for number, family in enumerate(sorted(set(family_of_problem.values())), 1):
        in_family = [probe for probe in probes if family_of_problem.get(probe.problem) == family]
        curves: _Curves = defaultdict(list)
        for move in outcomes.design.factors[factor]:
            for probe in in_family:
                if probe.levels[factor] == move:
                    trace = _Trace(probe.problem, _ranks_first(probe.readings["before"]))
                    curves[probe.model, move].append(trace)
        title = (
            f"The answer blank after each move, on {family} problems: "
            "how often the right answer ranks first"
        )
        yield _curves_sheet(f"lens_by_move_{number}", title, curves, proportion, 1 / CANDIDATES)


def _probabilities(lens: dict[str, list[float]]) -> dict[int, float]:
    """Return the right answer's probability at each layer."""
    return dict(enumerate(lens["probability"], 1))


def _ranks_first(lens: dict[str, list[float]]) -> dict[int, float]:
    """Return, for each layer, whether the right answer ranks first there."""
    return {layer: rank == 1 for layer, rank in enumerate(lens["rank"], 1)}


def _mean_probability(probabilities: Floats, problems: Codes) -> Estimate:
    return clipped(clustered_mean(probabilities, problems, step=0), 0, 1)


def _curves_sheet(
    name: str, title: str, curves: _Curves, summarise: _Summary, chance: float | None = None
) -> Sheet:
    """Tabulate and chart the curves that rest on enough problems, and name those that do not.

    Curves of shares have a `chance` level, and curves of probabilities have none.
    """
    rows: list[SheetRow] = []
    too_small = []
    lines_by_model: dict[str, dict[str, list[tuple[float, Estimate]]]] = defaultdict(dict)
    for (model, curve), traces in curves.items():
        problem_count = len({trace.problem for trace in traces})
        if problem_count < MIN_PROBLEMS:
            too_small.append(f"{curve} ({problem_count})")
            continue
        points = _points(traces, summarise)
        lines_by_model[model][f"{curve} (n = {problem_count})"] = points
        for layer, value in points:
            rows.append({"model": model, "curve": curve, "layer": layer, "value": value})

    drawings = []
    for model, lines in lines_by_model.items():
        axis = "Share" if chance else "Probability"
        draw = partial(charts.curves, lines, f"Layer of {model}", axis, chance)
        drawings.append((f"{title}, {model}", draw))

    note = "Intervals are clustered by problem, and n counts problems."
    if too_small or not rows:
        which = "; ".join(too_small) or "there are none"
        note = f"Too few problems qualify for a curve; {MIN_PROBLEMS} are needed: {which}. {note}"
    columns = [
        MODEL,
        column("Curve", "text", "curve"),
        column("Layer", "count", "layer"),
        column("Value", "percent", "value"),
    ]
    return Sheet(name, title, columns, rows, note, charts=drawings, folded=bool(rows))


def _points(traces: list[_Trace], summarise: _Summary) -> list[tuple[float, Estimate]]:
    """Return each layer of a curve, with its estimate over the traces."""
    problems = np.array([trace.problem for trace in traces])
    points: list[tuple[float, Estimate]] = []
    for layer in traces[0].by_layer:
        values = np.array([trace.by_layer[layer] for trace in traces], float)
        points.append((layer, summarise(values, problems)))
    return points
