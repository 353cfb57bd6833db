"""What about a role, or its framing, goes with accuracy.

A role is a persona such as "nurse", and the control is the reference persona, which has no role. A
framing is one level of a factor that changes how the role is put, and a setting is one combination
of those. Throughout, `grids` holds the shares correct by model, role, setting and question.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from persona_reports import charts
from persona_reports.claims.statements import statement_about
from persona_reports.data.gaps import by_question
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import Outcomes
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.analyses import texts
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    Results,
    SheetRow,
    cells_by_persona,
    persona_attribute,
    reference_persona,
    row_levels,
    rows_with_tests,
    states_findings,
)
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sheets import Sheet, column
from persona_reports.types import Levels
from persona_reports.wording import describe_share_gap
from persona_stats.comparison import Comparison
from persona_stats.estimate import Floats
from persona_stats.regression import crossed_slope, mixed_coefficients, slope_by_question
from persona_stats.settings import across_settings

_MAX_REGRESSION_ROWS = 100_000
_ROLES_NAMED_ON_THE_MAP = 6


class _Term(NamedTuple):
    """What a predictor is called in the sheet, and in a sentence."""

    kind: str
    name: str
    # Ends the sentence "Accuracy was 3 points higher ...".
    comparison: str


class _Predictor(NamedTuple):
    """Something about a role that may go with accuracy."""

    term: _Term
    # By role and question, or broadcastable to that. NaN leaves a role out.
    values: Floats
    # The number of roles on the smaller side, where two kinds of role are compared.
    smaller_side_size: int | None = None


class _Effect(NamedTuple):
    """A predictor's effect on accuracy, before it is tested."""

    term: _Term
    measured: Comparison
    # The mixed model's coefficient, and how it was fitted.
    regression: SheetRow


@analysis("role-regressions")
@states_findings
def role_regressions(outcomes: StoredStudyData) -> Results:
    """Regress accuracy on each framing and each property of the roles, and map the roles."""
    keys_by_model = list(cells_by_persona(outcomes).values())
    control = reference_persona(outcomes)
    shared = [role for role in keys_by_model[0] if all(role in keys for keys in keys_by_model)]
    roles = [role for role in shared if role != control]
    if not roles:
        return
    grids = np.array([_role_grids(outcomes, keys, roles) for keys in keys_by_model])
    by_model = _mean_over(grids, axis=2)
    by_setting = np.moveaxis(_mean_over(grids, axis=0), 1, 0)

    text_predictors = _text_predictors(outcomes, roles)
    predictors = [*_attribute_predictors(outcomes, roles), *text_predictors.values()]
    effects = list(_framing_effects(outcomes, grids))
    settings = outcomes.setting_levels
    effects += [_effect_of(predictor, by_model, by_setting, settings) for predictor in predictors]
    rows = _tested_rows(outcomes, effects)
    yield _effects_sheet(rows, has_similarity="similarity" in text_predictors)
    for effect, row in zip(effects, rows, strict=True):
        if row["significant"]:
            size, interval = describe_share_gap(row["difference"])
            text = f"Accuracy was {size} {effect.term.comparison} ({interval})."
            yield statement_about(text, row)._replace(tier=1)

    if control in shared:
        control_cells = [outcomes.cells[keys[control]] for keys in keys_by_model]
        controls = np.array([outcomes.grid(cell, "correct") for cell in control_cells])
        with_control = np.concatenate([controls[:, None], grids], axis=1)
        yield _coefficients_sheet(outcomes, roles, _mean_over(with_control, axis=3))
    yield _persona_map(outcomes, roles, _mean_over(by_model, axis=0))


def _role_grids(outcomes: Outcomes, keys: dict[str, CellKey], roles: list[str]) -> list[Floats]:
    """Return each role's shares correct by setting and question, under one model."""
    cells = [outcomes.cells[keys[role]] for role in roles]
    return [outcomes.grid(cell, "correct").astype(np.float32) for cell in cells]


def _mean_over(shares: Floats, axis: int) -> Floats:
    """Average over one axis, leaving out what is missing."""
    return by_question(np.moveaxis(shares, axis, 0))


def _tested_rows(outcomes: StoredStudyData, effects: Iterable[_Effect]) -> list[SheetRow]:
    """Return a row for each effect, with their p-values adjusted together."""
    measured = []
    for effect in effects:
        row = {"kind": effect.term.kind, "term": effect.term.name, **effect.regression}
        measured.append((row, effect.measured))
    return rows_with_tests(outcomes, measured)


def _effects_sheet(rows: list[SheetRow], *, has_similarity: bool) -> Sheet:
    """Tabulate and chart each predictor's effect."""
    columns = [
        column("Predictor", "text", "kind"),
        column("Term", "text", "term"),
        column("Effect", "points", "difference"),
        ADJUSTED_P,
        column("Regression coefficient", "points", "coefficient"),
        column("Fit", "text", "fit"),
    ]
    note = (
        "Each predictor is fitted alone. Effects and tests use errors clustered by question and by "
        "role; the coefficient is from the kind of regression that the published study used."
    )
    if not has_similarity:
        note += f" Similarity is left out. {texts.NO_EMBEDDINGS_NOTE}"
    labels = [f"{row['kind']}: {row['term']}" for row in rows]
    series = {"": [row["difference"] for row in rows]}
    axis = "Effect on accuracy (points)"
    draw = partial(charts.forest, labels, series, axis, factor=100, line_at=0)
    drawings = [("Effects on accuracy", draw)] if rows else []
    return Sheet(
        "role_regressions", "What goes with accuracy", columns, rows, note, charts=drawings
    )


def _mixed_regression(outcome: Floats, predictor: Floats) -> SheetRow:
    """Regress an outcome on one predictor, with a random intercept for each model.

    The outcome's first axis is the model, and its last the question. The questions are averaged if
    the predictor is the same on all of them, and a very large regression is fitted to a sample.
    """
    x = np.broadcast_to(predictor, outcome.shape)
    if predictor.shape[-1] == 1:
        outcome = _mean_over(outcome, axis=-1)
        x = x[..., 0]
    kept = np.flatnonzero(~np.isnan(outcome) & ~np.isnan(x))
    if not len(kept):
        return {"coefficient": None, "fit": "no data"}
    if len(kept) > _MAX_REGRESSION_ROWS:
        kept = np.random.default_rng(0).choice(kept, _MAX_REGRESSION_ROWS, replace=False)
    models = kept // outcome[0].size
    [coefficient], fit = mixed_coefficients(outcome.ravel()[kept], x.ravel()[kept, None], models)
    return {"coefficient": coefficient, "fit": fit}


def _effect_of(
    predictor: _Predictor, by_model: Floats, by_setting: Floats, settings: list[Levels]
) -> _Effect:
    """Estimate a predictor's slope within questions, and how that varies with the setting.

    `by_model` and `by_setting` each hold a grid of roles by questions for every model or setting.
    """
    accuracy = _mean_over(by_model, axis=0)
    slope = crossed_slope(accuracy, predictor.values, predictor.smaller_side_size)
    slopes = np.array([slope_by_question(grid, predictor.values) for grid in by_setting])
    # Taking out each question's difficulty keeps easy subjects from passing for a matching domain.
    centred = by_model - _mean_over(accuracy, axis=0)
    measured = Comparison.of(slope, spread=across_settings(slopes, settings))
    return _Effect(predictor.term, measured, _mixed_regression(centred, predictor.values))


def _framing_effects(outcomes: Outcomes, grids: Floats) -> Iterator[_Effect]:
    """Yield the effect of each level of a setting's factor, against that factor's first level."""
    for place, factor in enumerate(outcomes.setting_factors):
        accuracy = {}
        for level in outcomes.design.factors[factor]:
            at_level = [setting[place] == level for setting in outcomes.settings]
            accuracy[level] = _mean_over(grids[:, :, at_level], axis=2)
        first, *others = accuracy
        for level in others:
            comparison = f"with the {level} {factor} than with the {first} {factor}"
            term = _Term(factor, f"{level} against {first}", comparison)
            gap = crossed_slope(_mean_over(accuracy[level] - accuracy[first], axis=0), None)
            both_levels = np.stack([accuracy[first], accuracy[level]], axis=1)
            is_level = np.array([0.0, 1.0])[:, None, None]
            yield _Effect(term, Comparison.of(gap), _mixed_regression(both_levels, is_level))


def _attribute_predictors(outcomes: Outcomes, roles: list[str]) -> Iterator[_Predictor]:
    """Yield the predictors from the roles' attributes: gender, category and domain."""
    for name in ("gender", "category"):
        yield from _against_the_commonest(
            name, [persona_attribute(outcomes, role, name) for role in roles]
        )

    question_domains = outcomes.question_attributes().get("domain")
    domains = [persona_attribute(outcomes, role, "domain") or "" for role in roles]
    if question_domains is not None and any(domains):
        role_domains = np.array(domains, object)[:, None]
        matches = np.where(role_domains == "", np.nan, role_domains == question_domains)
        comparison = "on questions from a role's own domain than on others"
        yield _Predictor(_Term("domain", "the role's own", comparison), matches.astype(float))


def _against_the_commonest(name: str, values: list[str | None]) -> Iterator[_Predictor]:
    """Yield an indicator of each value of an attribute, against its commonest value."""
    distinct = sorted(set(filter(None, values)), key=lambda value: (-values.count(value), value))
    for level in distinct[1:]:
        reference = distinct[0]
        coding: dict[str | None, float] = {level: 1.0, reference: 0.0}
        indicator = np.array([coding.get(value, np.nan) for value in values])[:, None]
        comparison = f"for {level} roles than for {reference} ones"
        term = _Term(name, f"{level} against {reference}", comparison)
        yield _Predictor(term, indicator, smaller_side_size=values.count(level))


def _text_predictors(outcomes: Outcomes, roles: list[str]) -> dict[str, _Predictor]:
    """Return the standardised predictors that come from the roles' words, by name.

    They are the word's frequency, the prompt's perplexity, and its similarity to the question. One
    that is unknown or constant is left out.
    """
    frequencies = [persona_attribute(outcomes, role, "log_frequency") or np.nan for role in roles]
    sentences = texts.persona_sentences(outcomes.study, roles)
    prompts = texts.stored_vectors(texts.EMBEDDER, sentences)
    questions = texts.stored_vectors(texts.EMBEDDER, texts.question_texts(outcomes.study))
    candidates = {
        "word frequency": np.array(frequencies, float)[:, None],
        "perplexity": texts.stored_vectors(texts.LANGUAGE_MODEL, sentences),
        "similarity": None if prompts is None or questions is None else prompts @ questions.T,
    }
    predictors = {}
    for name, values in candidates.items():
        if values is not None and not np.isnan(values).all() and np.nanstd(values) > 0:
            comparison = f"for each standard deviation of a role's {name}"
            term = _Term("explanation", f"{name}, per standard deviation", comparison)
            predictors[name] = _Predictor(term, (values - np.nanmean(values)) / np.nanstd(values))
    return predictors


def _role_row(outcomes: Outcomes, role: str) -> SheetRow:
    return {"role": role, "levels": {outcomes.design.persona_factor: role}}


def _coefficients_sheet(outcomes: Outcomes, roles: list[str], accuracy: Floats) -> Sheet:
    """Tabulate each role's coefficient against the control, from one mixed model.

    `accuracy` is by model, role and setting, with the control as the first role.
    """
    present = ~np.isnan(accuracy)
    models, role_places, _ = np.nonzero(present)
    indicators = np.eye(len(roles) + 1)[role_places, 1:]
    coefficients, fit = mixed_coefficients(accuracy[present], indicators, models)
    rows: list[SheetRow] = [
        _role_row(outcomes, role) | {"coefficient": coefficient}
        for role, coefficient in zip(roles, coefficients, strict=True)
    ]
    rows.sort(key=lambda row: -(row["coefficient"] or 0))
    columns = [column("Role", "text", "role"), column("Coefficient", "points", "coefficient")]
    title = "Each role against no role"
    note = (
        f"Fit: {fit}. For tests, see the gaps to the control, "
        "which are paired by question and adjusted."
    )
    return Sheet("role_coefficients", title, columns, rows, note, row_levels, detail=True)


def _persona_map(outcomes: Outcomes, roles: list[str], accuracy: Floats) -> Sheet:
    """Place each role on the first two principal components of its accuracy by question."""
    centred = np.nan_to_num(accuracy - _mean_over(accuracy, axis=0))
    left_vectors, singular_values, _ = np.linalg.svd(centred, full_matrices=False)
    # The padding is for a study so small that it has only one component.
    points = np.pad(left_vectors * singular_values, ((0, 0), (0, 2)))[:, :2].round(6)
    categories = [persona_attribute(outcomes, role, "category") or "all" for role in roles]
    rows = [
        _role_row(outcomes, role) | {"category": category, "x": x, "y": y}
        for role, category, (x, y) in zip(roles, categories, points.tolist(), strict=True)
    ]
    columns = [
        column("Role", "text", "role"),
        column("Category", "text", "category"),
        column("x", "score", "x"),
        column("y", "score", "y"),
    ]
    note = (
        "Principal components of which questions each role gets right. Nearby roles answer alike; "
        "noise alone also spreads them."
    )
    title = "A map of the personas"
    return Sheet(
        "persona_map",
        title,
        columns,
        rows,
        note,
        levels=row_levels,
        charts=[(title, _map_drawing(roles, categories, points))],
        folded=True,
        among_groups="The axes pool all the groups.",
    )


def _map_drawing(roles: list[str], categories: list[str], points: Floats) -> charts.Drawing:
    """Return a scatter plot of the roles by category, with the outermost few named."""
    series = {
        category: points[[other == category for other in categories]]
        for category in dict.fromkeys(categories)
    }
    outermost = np.argsort(-np.linalg.norm(points, axis=1))[:_ROLES_NAMED_ON_THE_MAP]
    # Roles that coincide get one name.
    role_at_point = {tuple(points[place]): roles[place] for place in outermost}
    names = [(role, x, y) for (x, y), role in role_at_point.items()]
    return partial(charts.scatter, series, "First component", "Second component", names=names)
