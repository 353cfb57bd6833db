"""The sentences about gaps in which nothing was found: how large they could be, if that is known.

A gap is a level's difference from its factor's reference level.
"""

from collections.abc import Iterator, Sequence

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.claims.measures import Measure
from persona_reports.claims.statements import (
    CAUTIONS,
    MAX_NAMED,
    Row,
    Statement,
    format_bound,
    kind_of,
    narrowest_scope,
    range_over_settings,
    scope_sentences,
    stands_out,
    stated_gap,
)
from persona_reports.naming import Names, counted, listed
from persona_reports.types import DEPENDS, FindingKind, levels_of
from persona_reports.wording import Style
from persona_stats.results import Caution

_DOUBTS: dict[Caution, str] = {
    "unread replies": "This allows for the replies that were unparsed or cut off.",
    "failed calls": "This allows for the calls that failed.",
    "filtered calls": "This allows for the replies that the provider's filter withheld.",
    "skipped items": "This allows for the items that raters skipped.",
    "excluded raters": "This allows for the ratings of the raters who were excluded.",
    "few raters": "This allows for there being few raters.",
    "provisional": CAUTIONS["provisional"],
    "separate raters": (
        "Different people rated them, so a gap could not have been told from a difference "
        "between the raters."
    ),
    "items may be related": "It could be larger, if items share their questions.",
    "uneven endings": "Conversations ended at different points.",
    "hand-picked items": "The rated items do not look like a random sample.",
}


def denials(measure: Measure, gaps: Sequence[Row], others: Sequence[Row]) -> Iterator[Statement]:
    """State, factor by factor, the levels at which nothing was found.

    A level is left out if it stands out in any of `others`, such as an interaction.
    """
    with_findings = _levels_with_findings([*gaps, *others])
    for factor in dict.fromkeys(gap["factor"] for gap in gaps):
        of_factor = [gap for gap in gaps if gap["factor"] == factor]
        null_gaps = [gap for gap in of_factor if (factor, gap["level"]) not in with_findings]
        # The sentence about the models speaks of them all, so it must hold for them all.
        if factor == MODEL_FACTOR and len(null_gaps) < len(of_factor):
            continue
        alike: dict[tuple[FindingKind, str], list[Row]] = {}
        for gap in _most_pooled(null_gaps):
            alike.setdefault((kind_of(gap), str(gap["within"])), []).append(gap)
        level_count = len({gap["level"] for gap in of_factor})
        for similar in alike.values():
            between = _between_phrase(measure.names, similar, level_count)
            yield _denial(measure, similar, between, _pooled_over(similar[0], others))


def bound_sentences(gaps: Sequence[Row], style: Style, subject: str = "gap") -> list[str]:
    """State the bound on some gaps, what it is limited to, and what it allows for."""
    scope = narrowest_scope([gap["claim"]["scope"] for gap in gaps])
    doubts = dict.fromkeys(gap["claim"]["doubt"] for gap in gaps)
    # Where nothing limits the gap, there is no claim to narrow.
    is_bounded = largest_bound(gaps) is not None
    return [
        _size_sentence(gaps, style, subject),
        *(scope_sentences(scope) if is_bounded else ()),
        *(_DOUBTS[doubt] for doubt in doubts if doubt),
    ]


def _size_sentence(gaps: Sequence[Row], style: Style, subject: str) -> str:
    """Say how large the largest of some gaps could be, or that nothing limits it."""
    bound = largest_bound(gaps)
    if bound is None:
        return f"The data allow a {subject} of any size."
    if all(kind_of(gap) == "no difference" for gap in gaps):
        return f"Any {subject} is at most {format_bound(bound, style)}."
    return f"The data allow a {subject} of up to {format_bound(bound, style)}."


def largest_bound(gaps: Sequence[Row]) -> float | None:
    """Return the bound that holds for all of some gaps, or None if one has none."""
    bounds = [gap["claim"]["bound"] for gap in gaps]
    return None if None in bounds else float(max(bounds))


def _levels_with_findings(gaps: Sequence[Row]) -> set[tuple[str, str]]:
    """Return each factor and level at which a difference is stated, or stands out."""
    noted = set()
    for gap in gaps:
        if stands_out(gap) or (kind_of(gap) == "unvalidated" and not gap.get("by")):
            noted.add((gap["factor"], gap["level"]))
            if gap.get("by"):
                noted.add((gap["by"]["factor"], gap["by"]["level"]))
    return noted


def _most_pooled(gaps: Sequence[Row]) -> list[Row]:
    """Keep each level's gap over all the models or, if that was not measured, under each."""
    by_level: dict[tuple[str, str], list[Row]] = {}
    for gap in gaps:
        by_level.setdefault((gap["level"], gap["reference"]), []).append(gap)
    kept = []
    for versions in by_level.values():
        measured = [gap for gap in versions if kind_of(gap) != "not measured"]
        fewest_fixed = min(len(gap["within"]) for gap in measured or versions)
        kept += [gap for gap in versions if len(gap["within"]) == fewest_fixed]
    return kept


def _pooled_over(gap: Row, others: Sequence[Row]) -> list[str]:
    """Return the factors, but for the model, that a gap is averaged over and may interact with."""
    crossed: dict[str, None] = {}
    for other in others:
        factors = [other["factor"], other["by"]["factor"]] if other.get("by") else []
        if gap["factor"] in factors:
            crossed |= dict.fromkeys(factors)
    not_pooled = {MODEL_FACTOR, gap["factor"], *gap["within"], *gap.get("held", {})}
    return [factor for factor in crossed if factor not in not_pooled]


def _denial(measure: Measure, gaps: Sequence[Row], between: str, pooled: list[str]) -> Statement:
    """State some gaps of one factor that have the same kind of claim, pooled over some others."""
    first = gaps[0]
    kind = kind_of(first)
    if kind == "not measured":
        reason = first["difference"].reason
        text = f"{measure.name} was not compared {between} ({reason})."
        sentences = [measure.names.sentence(text, first["within"])]
    else:
        if pooled:
            between += f", averaged over {listed(pooled)}"
        text = f"it is undecided whether {measure.name} differs {between}."
        if kind == "no difference":
            text = f"no difference in {measure.name} was found {between}."
        sentences = [
            measure.sentence(text, first),
            *bound_sentences(gaps, measure.style),
            *_caveats(measure.names, gaps, measure.style),
            *measure.limits,
            *measure.conditions,
        ]

    levels = None
    if first["within"].keys() - {MODEL_FACTOR} or len(gaps) == 1:
        group_factor = measure.names.design.group
        levels = {
            factor: level for factor, level in levels_of(first).items() if factor == group_factor
        }
    return Statement(
        kind,
        " ".join(sentences),
        gaps=[stated_gap(gap) for gap in gaps],
        bound=largest_bound(gaps),
        levels=levels,
    )


def _between_phrase(names: Names, gaps: Sequence[Row], level_count: int) -> str:
    """Return the phrase that says between which levels nothing was found."""
    factor = gaps[0]["factor"]
    if factor == MODEL_FACTOR:
        pairs = [f"{gap['reference']} and {gap['level']}" for gap in gaps]
        model_count = len(names.design.models)
        is_every_pair = len(gaps) == model_count * (model_count - 1) // 2
        return "between the models" if is_every_pair else f"between {', or between '.join(pairs)}"

    reference = names.phrase(factor, gaps[0]["reference"])
    levels = list(dict.fromkeys(gap["level"] for gap in gaps))
    if len(levels) <= MAX_NAMED:
        phrases = [names.phrase(factor, level) for level in levels]
        return f"between {reference} and {listed(phrases, 'or')}"
    if len(levels) < level_count:
        return (
            f"between {reference} and {len(levels)} of the {level_count} other levels of {factor}"
        )
    return f"between {reference} and any one of the {len(levels)} other levels of {factor}"


def _caveats(names: Names, gaps: Sequence[Row], style: Style) -> Iterator[str]:
    """Say which intervals exclude zero, and which gaps depended on the setting."""
    away_from_zero = {gap["level"] for gap in gaps if gap["difference"].excludes_zero}
    if away_from_zero:
        yield (
            f"For {counted(len(away_from_zero), 'level')} the 95% interval excludes zero, "
            "which chance or what is missing could explain."
        )
    varying = [gap for gap in gaps if gap["robustness"] == DEPENDS]
    phrases = [names.phrase(gap["factor"], gap["level"]) for gap in varying]
    if varying:
        which = listed(phrases) if len(varying) <= MAX_NAMED else counted(len(varying), "level")
        yield f"That is on average: for {which}, the gap depended on the setting."
    if len(varying) == 1:
        yield f"It ran {range_over_settings(varying[0], style)}."
