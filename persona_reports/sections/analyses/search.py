"""Whether the best persona, or role, for a question can be picked in advance.

Every strategy for picking one is scored on held-out questions, by cross-validation. A setting is
one combination of the factors that are pooled and not shown, such as the wording.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from persona_reports import charts
from persona_reports.claims.statements import Statement, statement_about
from persona_reports.data.gaps import by_question
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.analyses import texts
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    SheetRow,
    cells_by_persona,
    chart_labels,
    reference_persona,
    rows_with_tests,
    states_findings,
)
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sheets import Sheet, column
from persona_reports.types import Levels
from persona_reports.wording import describe_share_gap
from persona_stats.comparison import Comparison
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.jackknife import folds_of
from persona_stats.means import clipped, clustered_mean, paired_difference
from persona_stats.settings import across_settings

_MIN_QUESTIONS = 20
_FOLDS = 5


class _Embeddings(NamedTuple):
    """A vector for each role's prompt, and one for each question."""

    prompts: Floats
    questions: Floats


@analysis("persona-search")
@states_findings
def persona_search(outcomes: StoredStudyData) -> Results:
    """Compare strategies for picking a role for each question with picking one at random."""
    study = outcomes.study
    question_vectors = texts.stored_vectors(texts.EMBEDDER, texts.question_texts(study))
    domains = outcomes.question_attributes().get("domain", np.full(len(outcomes.question_ids), ""))
    measured = []
    for model, keys in cells_by_persona(outcomes).items():
        roles = [role for role in keys if role != reference_persona(outcomes)]
        if not roles:
            continue
        grids = np.array([outcomes.grid(outcomes.cells[keys[role]], "correct") for role in roles])
        # The questions that every role answered in some setting.
        answered = ~np.isnan(grids).all(axis=1).any(axis=0)
        if answered.sum() < _MIN_QUESTIONS:
            continue
        prompt_vectors = texts.stored_vectors(texts.EMBEDDER, texts.persona_sentences(study, roles))
        embeddings = None
        if question_vectors is not None and prompt_vectors is not None:
            embeddings = _Embeddings(prompt_vectors, question_vectors[answered])
        strategies = _score_strategies(
            grids[:, :, answered], domains[answered], embeddings, outcomes.setting_levels
        )
        for row, gain in strategies:
            measured.append(({"model": model, **row}, gain))

    rows = rows_with_tests(outcomes, measured)
    yield _search_sheet(rows, has_embeddings=question_vectors is not None)
    for row in rows:
        if row["significant"] and row["difference"].estimate > 0:
            yield _gain_claim(outcomes, row)


def _search_sheet(rows: list[SheetRow], *, has_embeddings: bool) -> Sheet:
    """Tabulate and chart each strategy's accuracy."""
    columns = [
        MODEL,
        column("Strategy", "text", "strategy"),
        column("Accuracy", "percent", "accuracy"),
        column("Against random", "points", "difference"),
        ADJUSTED_P,
    ]
    if rows:
        note = (
            "The upper bound needs the answers. Beside it is what it would be if each role's right "
            "answers fell on questions at random."
        )
    else:
        note = f"It needs {_MIN_QUESTIONS} questions that every role has answered."
    if not has_embeddings:
        note += f" Three strategies are left out. {texts.NO_EMBEDDINGS_NOTE}"
    series = {"": [row["accuracy"] for row in rows]}
    draw = partial(
        charts.forest, chart_labels(rows, "strategy"), series, "Accuracy (%)", factor=100
    )
    drawings = [("Persona search", draw)] if rows else []
    return Sheet("persona_search", "Persona search", columns, rows, note, charts=drawings)


def _gain_claim(outcomes: StoredStudyData, row: SheetRow) -> Statement:
    """State that a strategy did better than picking a role at random."""
    size, interval = describe_share_gap(row["difference"])
    text = (
        f"accuracy was {size} with a role chosen as “{row['strategy']}” "
        f"than with one chosen at random ({interval})."
    )
    return statement_about(outcomes.names.sentence(text, {"model": row["model"]}), row)._replace(
        tier=1
    )


def _score_strategies(
    grids: Floats, domains: Any, embeddings: _Embeddings | None, settings: list[Levels]
) -> Iterator[tuple[SheetRow, Comparison]]:
    """Yield each strategy's accuracy and its gain over a random role, and then the upper bounds.

    `grids` holds the shares correct by role, setting and question.
    """
    accuracy = by_question(np.moveaxis(grids, 1, 0))
    questions = np.arange(accuracy.shape[1])
    at_random = accuracy.mean(axis=0)
    untested = Comparison.of(Estimate.missing("not a strategy to test"))

    def row_of(strategy: str, shares: Floats) -> SheetRow:
        return {"strategy": strategy, "accuracy": clipped(clustered_mean(shares, questions), 0, 1)}

    yield row_of("random", at_random), untested
    for strategy, picks in _held_out_picks(accuracy, domains, embeddings).items():
        shares = accuracy[picks, questions]
        gains_by_setting = grids[picks, :, questions].T - by_question(grids)
        gain = paired_difference(shares - at_random)
        yield (
            row_of(strategy, shares),
            Comparison.of(gain, spread=across_settings(gains_by_setting, settings)),
        )
    yield row_of("upper bound", accuracy.max(axis=0)), untested
    shuffled = np.random.default_rng(0).permuted(accuracy, axis=1)
    yield row_of("upper bound by chance", shuffled.max(axis=0)), untested


def _held_out_picks(
    accuracy: Floats, domains: Any, embeddings: _Embeddings | None
) -> dict[str, Codes]:
    """Return each strategy's role for every question, learnt without that question's fold."""
    question_count = accuracy.shape[1]
    folds = folds_of(np.arange(question_count), _FOLDS)
    held_out_picks: dict[str, Codes] = {}
    for fold in range(_FOLDS):
        held_out = folds == fold
        for strategy, picks in _picks(accuracy, domains, embeddings, train=~held_out).items():
            combined = held_out_picks.setdefault(strategy, np.zeros(question_count, int))
            combined[held_out] = picks[held_out]
    return held_out_picks


def _picks(
    accuracy: Floats, domains: Any, embeddings: _Embeddings | None, train: Mask
) -> dict[str, Codes]:
    """Return the index of each strategy's role for every question, learnt from those in `train`.

    `accuracy` is by role and question, and `domains` has each question's domain.
    """
    best_overall = accuracy[:, train].mean(axis=1).argmax()
    best_in_domain = {
        domain: accuracy[:, train & (domains == domain)].mean(axis=1).argmax()
        for domain in set(domains[train])
    }

    def best_for(question_domains: Any) -> Codes:
        return np.array([best_in_domain.get(domain, best_overall) for domain in question_domains])

    picks: dict[str, Codes] = {
        "best overall": np.full(len(domains), best_overall),
        "best in domain": best_for(domains),
    }
    if embeddings is None:
        return picks
    from sklearn.linear_model import Ridge, RidgeClassifier

    questions = embeddings.questions
    picks["most similar"] = (embeddings.prompts @ questions.T).argmax(axis=0)

    guessed_domains = domains
    if len(best_in_domain) > 1:
        classifier = RidgeClassifier().fit(questions[train], domains[train].astype(str))
        guessed_domains = classifier.predict(questions)
    picks["domain classifier"] = best_for(guessed_domains)

    predicted_accuracy = Ridge().fit(questions[train], accuracy[:, train].T).predict(questions)
    picks["role classifier"] = predicted_accuracy.reshape(len(questions), -1).argmax(axis=1)
    return picks
