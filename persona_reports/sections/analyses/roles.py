"""What about a role, or its framing, goes with accuracy."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from persona_reports import charts
from persona_reports.sections.analyses import texts
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    Results,
    Row,
    attribute,
    own_levels,
    plain_cells,
    with_tests,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.claims import claim
from persona_reports.sections.gaps import Measured, by_question
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sheets import Sheet, column
from persona_reports.wording import in_points
from persona_stats.estimate import Floats
from persona_stats.regression import crossed_slope, mixed_coefficients, slope_by_question
from persona_stats.settings import across_settings


class Term(NamedTuple):
    kind: str
    name: str
    # By role and question, or broadcastable to that. NaN leaves a role out.
    predictor: Floats
    roles_behind: int | None = None


@analysis("role-regressions")
def role_regressions(outcomes: StoredStudyData) -> Results:
    cells, control = (
        plain_cells(outcomes),
        outcomes.design.reference(outcomes.design.persona_factor),
    )
    roles = [
        role
        for role in next(iter(cells.values()))
        if role != control and all(role in own for own in cells.values())
    ]
    # Models by roles by settings by questions.
    grids = np.array(
        [
            [
                outcomes.grid(outcomes.cells[own[role]], "correct").astype(np.float32)
                for role in roles
            ]
            for own in cells.values()
        ]
    )
    if not roles:
        return
    by_role = by_question(np.moveaxis(grids, 2, 0))
    terms = [*_attribute_terms(outcomes, roles), *_explanations(outcomes, roles)]
    by_setting = np.moveaxis(by_question(grids), 1, 0)
    rows = with_tests(
        [*_framings(outcomes, grids), *(_fitted(by_role, by_setting, term) for term in terms)]
    )
    columns = [
        column("Predictor", "text", "kind"),
        column("Term", "text", "term"),
        column("Effect", "points", "difference"),
        ADJUSTED_P,
    ]
    columns += [
        column("Regression coefficient", "points", "coefficient"),
        column("Fit", "text", "fit"),
    ]
    note = (
        "Each predictor is fitted alone. Effects and tests use errors clustered by question and by role; "
        "the coefficient is from the kind of regression that the published study used."
    )
    note += (
        ""
        if any(term.name.startswith("similarity") for term in terms)
        else f" Similarity is left out. {texts.MISSING}"
    )
    draw = partial(
        charts.forest,
        [f"{r['kind']}: {r['term']}" for r in rows],
        {"": [r["difference"] for r in rows]},
        "Effect on accuracy (points)",
        factor=100,
        line_at=0,
    )
    yield Sheet(
        "role_regressions",
        "What goes with accuracy",
        columns,
        rows,
        note,
        charts=[("Effects on accuracy", draw)] * bool(rows),
    )
    for row in (row for row in rows if row["significant"]):
        size, range_ = in_points(row["difference"])
        yield claim(f"Accuracy was {size} {_comparison(row)} ({range_}).", row)._replace(tier=1)
    if all(control in own for own in cells.values()):
        controls = np.array(
            [outcomes.grid(outcomes.cells[own[control]], "correct") for own in cells.values()]
        )
        yield _each_role(
            outcomes,
            roles,
            by_question(np.moveaxis(np.concatenate([controls[:, None], grids], axis=1), 3, 0)),
        )
    yield _persona_map(outcomes, roles, by_question(by_role))


def _comparison(row: Row) -> str:
    level, _, reference = row["term"].partition(" against ")
    if row["kind"] == "explanation":
        return f"for each standard deviation of a role's {row['term'].partition(',')[0]}"
    if row["kind"] == "domain":
        return "on questions from a role's own domain than on others"
    if row["kind"] in ("gender", "category"):
        return f"for {level} roles than for {reference} ones"
    return f"with the {level} {row['kind']} than with the {reference} {row['kind']}"


def _coefficient(outcome: Floats, predictor: Floats) -> Row:
    """`outcome` has models first. Rows with the same model, role and predictor are averaged, as far as possible."""
    x = np.broadcast_to(predictor, outcome.shape)
    if predictor.shape[-1] == 1:
        outcome, x = by_question(np.moveaxis(outcome, -1, 0)), x[..., 0]
    kept = np.flatnonzero(~np.isnan(outcome) & ~np.isnan(x))
    kept = (
        kept
        if len(kept) <= 100_000
        else np.random.default_rng(0).choice(kept, 100_000, replace=False)
    )
    [coefficient], fit = (
        mixed_coefficients(outcome.ravel()[kept], x.ravel()[kept, None], kept // outcome[0].size)
        if len(kept)
        else ([None], "no data")
    )
    return {"coefficient": coefficient, "fit": fit}


def _fitted(by_role: Floats, by_setting: Floats, term: Term) -> tuple[Row, Measured]:
    effect = crossed_slope(by_question(by_role), term.predictor, term.roles_behind)
    # Taking out each question's difficulty keeps easy subjects from passing for a matching domain.
    centred = by_role - by_question(by_question(by_role))
    spread = across_settings(
        np.array([slope_by_question(grid, term.predictor) for grid in by_setting])
    )
    return {
        "kind": term.kind,
        "term": term.name,
        **_coefficient(centred, term.predictor),
    }, Measured(effect, spread=spread)


def _framings(outcomes: Outcomes, grids: Floats) -> Iterator[tuple[Row, Measured]]:
    for place, factor in enumerate(outcomes.setting_factors):
        first, *others = outcomes.design.factors[factor]
        sides = {
            level: by_question(
                np.moveaxis(grids[:, :, [s[place] == level for s in outcomes.settings]], 2, 0)
            )
            for level in (first, *others)
        }
        for level in others:
            effect = crossed_slope(by_question(sides[level] - sides[first]), None)
            fit = _coefficient(
                np.stack([sides[first], sides[level]], axis=1), np.array([0.0, 1.0])[:, None, None]
            )
            yield {"kind": factor, "term": f"{level} against {first}", **fit}, Measured(effect)


def _attribute_terms(outcomes: Outcomes, roles: list[str]) -> Iterator[Term]:
    for name in ("gender", "category"):
        values = [attribute(outcomes, role, name) for role in roles]
        kinds = sorted(set(filter(None, values)), key=lambda value: (-values.count(value), value))
        for kind in kinds[1:]:
            sides = np.array([{kind: 1.0, kinds[0]: 0.0}.get(value, np.nan) for value in values])[
                :, None
            ]
            yield Term(name, f"{kind} against {kinds[0]}", sides, values.count(kind))
    asked = outcomes.question_attributes().get("domain")
    own = np.array([attribute(outcomes, role, "domain") or "" for role in roles], object)[:, None]
    if asked is not None and (own != "").any():
        yield Term(
            "domain", "the role's own", np.where(own == "", np.nan, own == asked).astype(float)
        )


def _explanations(outcomes: Outcomes, roles: list[str]) -> Iterator[Term]:
    frequencies = np.array(
        [attribute(outcomes, role, "log_frequency") or np.nan for role in roles], float
    )[:, None]
    sentences = texts.persona_sentences(outcomes.study, roles)
    prompts, questions = (
        texts.stored(texts.EMBEDDER, each)
        for each in (sentences, texts.question_texts(outcomes.study))
    )
    predictors = {
        "word frequency": frequencies,
        "perplexity": texts.stored(texts.LANGUAGE_MODEL, sentences),
    }
    predictors["similarity"] = (
        None if prompts is None or questions is None else prompts @ questions.T
    )
    for name, values in predictors.items():
        if values is not None and not np.isnan(values).all() and np.nanstd(values) > 0:
            yield Term(
                "explanation",
                f"{name}, per standard deviation",
                (values - np.nanmean(values)) / np.nanstd(values),
            )


def _about(outcomes: Outcomes, role: str) -> Row:
    return {"role": role, "levels": {outcomes.design.persona_factor: role}}


def _each_role(outcomes: Outcomes, roles: list[str], accuracy: Floats) -> Sheet:
    """`accuracy` is by model, role and setting, with the control as the first role."""
    models, places, _ = np.nonzero(~np.isnan(accuracy))
    coefficients, fit = mixed_coefficients(
        accuracy[~np.isnan(accuracy)], np.eye(len(roles) + 1)[places, 1:], models
    )
    rows: list[Row] = [
        _about(outcomes, role) | {"coefficient": c}
        for role, c in zip(roles, coefficients, strict=True)
    ]
    rows.sort(key=lambda row: -(row["coefficient"] or 0))
    note = f"Fit: {fit}. For tests, see the gaps to the control, which are paired by question and adjusted."
    return Sheet(
        "role_coefficients",
        "Each role against no role",
        [column("Role", "text", "role"), column("Coefficient", "points", "coefficient")],
        rows,
        note,
        own_levels,
        detail=True,
    )


def _persona_map(outcomes: Outcomes, roles: list[str], accuracy: Floats) -> Sheet:
    left, sizes, _ = np.linalg.svd(
        np.nan_to_num(accuracy - by_question(accuracy)), full_matrices=False
    )
    places = np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2].round(6)
    rows = [
        _about(outcomes, role)
        | {"category": attribute(outcomes, role, "category") or "all", "x": x, "y": y}
        for role, (x, y) in zip(roles, places.tolist(), strict=True)
    ]
    series = {
        kind: places[[row["category"] == kind for row in rows]]
        for kind in dict.fromkeys(row["category"] for row in rows)
    }
    furthest = {(*places[i],): roles[i] for i in np.argsort(-np.linalg.norm(places, axis=1))[:6]}
    draw = partial(
        charts.scatter,
        series,
        "First component",
        "Second component",
        names=[(name, x, y) for (x, y), name in furthest.items()],
    )
    columns = [column(name.capitalize(), "text", name) for name in ("role", "category")] + [
        column(name, "score", name) for name in "xy"
    ]
    note = (
        "Principal components of which questions each role gets right. Nearby roles answer alike; "
        "noise alone also spreads them."
    )
    return Sheet(
        "persona_map",
        "A map of the personas",
        columns,
        rows,
        note,
        own_levels,
        charts=[("A map of the personas", draw)],
        folded=True,
        among_groups="The axes pool all the groups.",
    )
