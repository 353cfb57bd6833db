"""Can the best persona for a question be picked in advance? Every strategy is scored on held-out questions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from persona_reports import charts
from persona_reports.sections.analyses import texts
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    Row,
    labelled,
    plain_cells,
    with_tests,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.claims import claim
from persona_reports.sections.gaps import Measured, by_question
from persona_reports.sheets import Sheet, column
from persona_reports.wording import in_points
from persona_stats.estimate import Estimate, Floats
from persona_stats.jackknife import folds_of
from persona_stats.means import clustered_mean, paired_difference, within
from persona_stats.settings import across_settings

_FEWEST_QUESTIONS = 20


@analysis("persona-search")
def persona_search(outcomes: StoredStudyData) -> Results:
    control, measured = outcomes.design.reference(outcomes.design.persona_factor), []
    asked = texts.stored(texts.EMBEDDER, texts.question_texts(outcomes.study))
    domains = outcomes.question_attributes().get("domain", np.full(len(outcomes.question_ids), ""))
    for model, keys in plain_cells(outcomes).items():
        roles = [role for role in keys if role != control]
        grids = np.array([outcomes.grid(outcomes.cells[keys[role]], "correct") for role in roles])
        if (
            not roles
            or (kept := ~np.isnan(grids).all(axis=1).any(axis=0)).sum() < _FEWEST_QUESTIONS
        ):
            continue
        prompts = texts.stored(texts.EMBEDDER, texts.persona_sentences(outcomes.study, roles))
        vectors = None if asked is None or prompts is None else (prompts, asked[kept])
        strategies = _strategies(grids[:, :, kept], domains[kept], vectors)
        measured += [({"model": model, **row}, gain) for row, gain in strategies]
    rows = with_tests(measured)
    columns = [
        MODEL,
        column("Strategy", "text", "strategy"),
        column("Accuracy", "percent", "accuracy"),
        column("Against random", "points", "difference"),
        ADJUSTED_P,
    ]
    note = (
        "The upper bound needs the answers. "
        "Beside it is what it would be if each role's right answers fell on questions at random."
    )
    note = note if rows else f"It needs {_FEWEST_QUESTIONS} questions that every role has answered."
    note += f" Three strategies are left out. {texts.MISSING}" if asked is None else ""
    draw = partial(
        charts.forest,
        labelled(rows, "strategy"),
        {"": [row["accuracy"] for row in rows]},
        "Accuracy (%)",
        factor=100,
    )
    yield Sheet(
        "persona_search",
        "Persona search",
        columns,
        rows,
        note,
        charts=[("Persona search", draw)] * bool(rows),
    )
    for row in (row for row in rows if row["significant"] and row["difference"].estimate > 0):
        size, range_ = in_points(row["difference"])
        text = f"accuracy was {size} with a role chosen as “{row['strategy']}” than with one chosen at random ({range_})."
        yield claim(outcomes.names.sentence(text, {"model": row["model"]}), row)._replace(tier=1)


def _strategies(
    grids: Floats, domains: Any, vectors: tuple[Floats, Floats] | None
) -> Iterator[tuple[Row, Measured]]:
    """`grids` is by role, setting and question."""
    accuracy = by_question(np.moveaxis(grids, 1, 0))
    questions, at_random = np.arange(accuracy.shape[1]), accuracy.mean(axis=0)
    folds = folds_of(questions, 5)
    choices: dict[str, Any] = {}
    for fold in range(5):
        for name, chosen in _choices(accuracy, domains, vectors, folds != fold):
            choices.setdefault(name, np.zeros(len(questions), int))[folds == fold] = chosen[
                folds == fold
            ]

    def row(name: str, values: Floats, chosen: Any = None) -> tuple[Row, Measured]:
        figures = {"strategy": name, "accuracy": within(clustered_mean(values, questions), 0, 1)}
        if chosen is None:
            return figures, Measured(Estimate.missing("not a strategy to test"))
        spread = across_settings(grids[chosen, :, questions].T - by_question(grids))
        return figures, Measured(paired_difference(values - at_random), spread=spread)

    yield row("random", at_random)
    yield from (row(name, accuracy[chosen, questions], chosen) for name, chosen in choices.items())
    yield row("upper bound", accuracy.max(axis=0))
    yield row(
        "upper bound by chance", np.random.default_rng(0).permuted(accuracy, axis=1).max(axis=0)
    )


def _choices(
    accuracy: Floats, domains: Any, vectors: tuple[Floats, Floats] | None, seen: Any
) -> Iterator[tuple[str, Any]]:
    """Each strategy's role for every question, learnt from the seen ones."""
    overall = accuracy[:, seen].mean(axis=1).argmax()
    best = {
        domain: accuracy[:, seen & (domains == domain)].mean(axis=1).argmax()
        for domain in set(domains[seen])
    }
    yield "best overall", np.full(len(domains), overall)
    yield "best in domain", np.array([best.get(domain, overall) for domain in domains])
    if vectors is None:
        return
    from sklearn.linear_model import Ridge, RidgeClassifier

    prompts, asked = vectors
    yield "most similar", (prompts @ asked.T).argmax(axis=0)
    guessed = (
        RidgeClassifier().fit(asked[seen], domains[seen].astype(str)).predict(asked)
        if len(best) > 1
        else domains
    )
    yield "domain classifier", np.array([best.get(domain, overall) for domain in guessed])
    yield (
        "role classifier",
        Ridge()
        .fit(asked[seen], accuracy[:, seen].T)
        .predict(asked)
        .reshape(len(asked), -1)
        .argmax(axis=1),
    )
