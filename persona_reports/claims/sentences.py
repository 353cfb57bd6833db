"""The sentences about one measure's gaps, whatever the measure is.

A gap is a level's difference from its factor's reference level. An interaction is a change in a gap
from one level of another factor to the next. Only interactions and gaps that pool the other factors
are stated, never a gap in a single condition, because the largest of many overstates a gap.
"""

from collections.abc import Collection, Iterator, Sequence
from statistics import median_high

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.claims.comparisons import side_phrases, sides_with_prepositions
from persona_reports.claims.denials import denials
from persona_reports.claims.measures import Measure
from persona_reports.claims.statements import (
    DETAIL,
    MAX_NAMED,
    Row,
    Statement,
    kind_of,
    qualifications,
    scope_sentences,
    stands_out,
    stated_gap,
    statement_about,
    with_first_few_in_tier,
)
from persona_reports.types import Levels, levels_of
from persona_reports.wording import interval, styled


def statements_about(
    measure: Measure,
    gaps: Sequence[Row],
    interactions: Sequence[Row] = (),
    narrower_gaps: Sequence[Row] = (),
) -> list[Statement]:
    """State a measure's claims: what differs, how large the rest could be, and what is not known.

    `narrower_gaps` are never stated, but one that differs forbids saying that nothing was found.
    """
    statements = [
        *_differences(measure, gaps, interactions),
        *_interactions(measure, interactions),
        *_by_the_judge_alone(measure, gaps),
        *denials(measure, gaps, [*interactions, *narrower_gaps]),
    ]
    return [measure.marked(statement) for statement in statements]


def _differences(
    measure: Measure, gaps: Sequence[Row], interactions: Sequence[Row]
) -> Iterator[Statement]:
    """State each gap that stands out. Many that point the same way are also summed up."""
    differing_by_model = {
        (interaction["factor"], interaction["level"])
        for interaction in interactions
        if interaction["by"]["factor"] == MODEL_FACTOR and stands_out(interaction)
    }
    standing_out = [gap for gap in gaps if stands_out(gap)]
    similar_gaps: dict[object, list[Row]] = {}
    for gap in _without_repeats_by_model(standing_out, differing_by_model):
        is_higher = gap["difference"].estimate > 0
        where = str([gap["within"], gap["claim"]["scope"]])
        key = (gap["factor"], gap["reference"], where, is_higher, gap["caution"])
        similar_gaps.setdefault(key, []).append(gap)

    for similar in similar_gaps.values():
        singles = [_gap_statement(measure, gap) for gap in similar]
        if len(similar) <= MAX_NAMED:
            yield from singles
        else:
            yield _summary(measure, similar, gaps, singles)
            yield from (single._replace(tier=DETAIL) for single in singles)


def _interactions(measure: Measure, interactions: Sequence[Row]) -> list[Statement]:
    """State each interaction that stands out, the clearest first."""
    standing_out = [interaction for interaction in interactions if stands_out(interaction)]
    statements = [
        _statement(measure, _interaction_text(measure, interaction), interaction)
        for interaction in _without_repeats_by_model(standing_out)
    ]
    statements.sort(key=lambda statement: -statement.clarity)
    return with_first_few_in_tier(1, statements)


def _by_the_judge_alone(measure: Measure, gaps: Sequence[Row]) -> list[Statement]:
    """State the gaps that only the judge has seen."""
    unvalidated = [gap for gap in gaps if kind_of(gap) == "unvalidated"]
    statements = [
        _gap_statement(measure, gap, "by the judge alone, ")
        for gap in _without_repeats_by_model(unvalidated)
    ]
    return with_first_few_in_tier(0, statements)


def _without_repeats_by_model(
    gaps: Sequence[Row], differing_by_model: Collection[tuple[str, str]] = ()
) -> Iterator[Row]:
    """Yield a gap once for all the models, unless it shows only in some or differs among them.

    `differing_by_model` has the factor and the level of each gap that does differ.
    """
    versions_by_gap: dict[str, list[Row]] = {}
    for gap in gaps:
        within = [
            (factor, level) for factor, level in gap["within"].items() if factor != MODEL_FACTOR
        ]
        key = str([gap["factor"], gap["level"], gap["reference"], gap.get("by"), within])
        versions_by_gap.setdefault(key, []).append(gap)
    for versions in versions_by_gap.values():
        over_all_models = [gap for gap in versions if MODEL_FACTOR not in gap["within"]]
        model_by_model = [gap for gap in versions if MODEL_FACTOR in gap["within"]]
        if (versions[0]["factor"], versions[0]["level"]) in differing_by_model:
            yield from model_by_model or over_all_models
        else:
            yield from over_all_models or model_by_model


def _gap_statement(measure: Measure, gap: Row, opening: str = "") -> Statement:
    """State one gap."""
    level, reference = sides_with_prepositions(measure.names, gap)
    text = measure.comparison(stated_gap(gap)["difference"], level, reference)
    return _statement(measure, opening + text, gap)


def _statement(measure: Measure, text: str, gap: Row) -> Statement:
    """Turn the text about a gap or an interaction into a statement, with its examples' levels."""
    at_reference = {gap["factor"]: gap["reference"]}
    against: list[Levels] = [at_reference]
    if gap.get("by"):
        at_other_reference = {gap["by"]["factor"]: gap["by"]["reference"]}
        against += [at_other_reference, at_reference | at_other_reference]
    levels = levels_of(gap) | gap.get("held", {})
    statement = statement_about(measure.sentence(text, gap), gap, levels, measure.style)
    text = " ".join([statement.text, *measure.conditions])
    return statement._replace(text=text, against=against)


def _summary(
    measure: Measure, gaps: list[Row], all_gaps: Sequence[Row], singles: list[Statement]
) -> Statement:
    """State in one sentence that many levels differ from their reference in the same direction."""
    first = gaps[0]
    factor = first["factor"]
    reference = first["reference"]
    sizes = sorted((gap["difference"].estimate for gap in gaps), key=abs)
    compared_levels = {
        gap["level"] for gap in all_gaps if (gap["factor"], gap["reference"]) == (factor, reference)
    }
    direction = "higher" if sizes[0] > 0 else "lower"
    at_reference = measure.names.with_preposition(factor, reference)
    text = (
        f"{measure.name} was {direction} for {len(gaps)} of the {len(compared_levels)} other "
        f"levels of {factor} than {at_reference}, "
        f"by {measure.size(sizes[0])} to {measure.size(sizes[-1])} {measure.unit}."
    )

    rests_on_inferred = any(gap.get("inferred", {}).get("decisive") for gap in gaps)
    together = {**first, "across_settings": None, "inferred": {"decisive": rests_on_inferred}}
    sentences = [
        measure.sentence(text, first),
        *scope_sentences(first["claim"]["scope"]),
        *qualifications(together, measure.style),
        *measure.conditions,
    ]
    return Statement(
        kind_of(first),
        " ".join(sentences),
        gaps=[stated_gap(gap) for gap in gaps],
        clarity=median_high(single.clarity for single in singles),
    )


def _interaction_text(measure: Measure, interaction: Row) -> str:
    """Say how a gap changed from the reference of another factor to one of its levels."""
    change = interaction["difference"]
    level, reference = side_phrases(measure.names, interaction)
    here, there = sides_with_prepositions(measure.names, interaction["by"])
    subject = f"the difference in {measure.name} between {level} and {reference}"
    size = styled(change.estimate, measure.style)
    bounds = interval(change, measure.style)
    if "at_level" not in interaction:
        amount = f"{measure.size(change.estimate)} {measure.unit}"
        direction = "higher" if change.estimate > 0 else "lower"
        return f"{subject} was {amount} {direction} {here} than {there} ({size}, 95% CI {bounds})."

    other_factor = interaction["by"]["factor"]
    factor_name = "the model" if other_factor == MODEL_FACTOR else other_factor
    gap_here = styled(interaction["at_level"].estimate, measure.style)
    gap_there = styled(interaction["at_reference"].estimate, measure.style)
    return (
        f"{subject} depended on {factor_name}: it was {gap_here} points {here} "
        f"and {gap_there} {there} (a change of {size}, 95% CI {bounds})."
    )
