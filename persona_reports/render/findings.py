"""A report's results as claims, which are findings in plain sentences.

A gap is a level's difference from its factor's reference level. An interaction is a change in a gap
from one level of another factor to the next. A difference stands out if it is significant, or would
be but for a caution such as failed calls. Only interactions and gaps that pool the other factors
are stated, never a gap in a single condition.

Throughout, `null_gaps` are gaps that were tested and showed nothing.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import median_high
from typing import Any, NamedTuple

from generation.studyfile.spec import MODEL_FACTOR
from judges.defaults import GRADER
from persona_measures.scales import wording_of
from persona_reports.naming import Names, counted, listed, measure_name
from persona_reports.render.comparisons import overall_gaps, side_phrases, sides_with_prepositions
from persona_reports.render.open_claims import (
    JUDGE_MAY_BE_BIASED,
    MAX_NAMED,
    preference_claims,
    text_claims,
    with_first_few_in_tier,
)
from persona_reports.sections.claims import (
    DETAIL,
    Claim,
    claim_from_row,
    seen_by_the_judge_alone,
    stands_out,
)
from persona_reports.sections.gaps import DEPENDS
from persona_reports.sections.tables import tested_labels
from persona_reports.sections.types import Figures, Levels, RatedSection, levels_of
from persona_reports.wording import (
    Style,
    decimal,
    describe_score_gap,
    describe_share_gap,
    format_percentage_points,
    interval,
    styled,
)
from persona_stats.estimate import Estimate

# A tested difference, in accuracy or in a rated score.
AnyGap = Mapping[str, Any]
_ORDER_OF_KINDS = ("finding", "caution", "unvalidated", "no difference")


class _Measure(NamedTuple):
    """Accuracy or one rated criterion, with its tested differences."""

    name: str
    main_gaps: Sequence[AnyGap]
    interactions: Sequence[AnyGap]
    # The gaps in single groups or conditions. They are never stated, but one that stands out
    # forbids saying that nothing was found.
    narrower_gaps: Sequence[AnyGap]
    # None for accuracy.
    section: RatedSection | None = None

    @property
    def criterion(self) -> str | None:
        """The name of the rated criterion, or None for accuracy."""
        return self.section["criterion"] if self.section else None

    @property
    def on_a_scale(self) -> bool:
        """Whether it is a mean score, and not a share that differs by percentage points."""
        return self.section is not None and not wording_of(self.section["kind"]).in_percent

    @property
    def style(self) -> Style:
        """How its differences are printed."""
        return "shift" if self.on_a_scale else "points"

    def difference(self, gap: AnyGap) -> Estimate:
        """Return the estimate to state. For ratings, that is the corrected one or the people's."""
        key = "difference"
        if self.section:
            key = "corrected" if gap["corrected"].known else "human_only"
        estimate: Estimate = gap[key]
        return estimate

    def size(self, difference: float) -> str:
        """Write how large a difference is, in points and without its sign.

        Percentage points are whole, unless there are fewer than 1.5.
        """
        size = abs(difference)
        if self.on_a_scale:
            return decimal(size)
        return decimal(size * 100, 0 if size >= 0.015 else 1)


def claims(
    report: Figures, names: Names, from_analyses: Sequence[Claim], group: str | None
) -> list[Claim]:
    """Return all of a report's claims, in the order in which they are shown.

    `from_analyses` are the claims of the further analyses. In the report on one `group`, a claim
    that pools the groups says so.
    """
    measures = [_accuracy_measure(report, names, group), *map(_rated_measure, report["rated"])]
    stated: list[Claim] = []
    for section in report["rated"]:
        stated += preference_claims(section, names)
    for measure in measures:
        for label_measure in _split_by_label(measure):
            stated += _gap_claims(label_measure, names)
            stated += _interaction_claims(label_measure, names)
            stated += _unvalidated_claims(label_measure, names)
    stated += from_analyses

    all_claims = list(stated)
    for measure in measures:
        all_claims += _no_difference_claims(measure, names, stated)
    all_claims += text_claims(report, names)
    all_claims.sort(key=_sort_key)
    if group:
        return [_saying_if_pooled(one_claim, names) for one_claim in all_claims]
    return all_claims


def _accuracy_measure(report: Figures, names: Names, group: str | None) -> _Measure:
    """Return accuracy as a measure. In a group's report, its main gaps are that group's."""
    main_gaps = overall_gaps(report)
    if group:
        main_gaps = [
            gap
            for gap in (*main_gaps, *report["group_gaps"])
            if levels_of(gap).get(names.design.group or "") == group
        ]
    narrower_gaps = [*report["pooled_gaps"], *report["group_gaps"], *report["gaps"]]
    return _Measure("accuracy", main_gaps, report["interactions"], narrower_gaps)


def _rated_measure(section: RatedSection) -> _Measure:
    """Return a rated criterion as a measure."""
    name = measure_name(section)
    return _Measure(name, section["gaps"], section["interactions"], section["cell_gaps"], section)


def _split_by_label(measure: _Measure) -> list[_Measure]:
    """Split a criterion that has labels into a measure for each label's share."""
    section = measure.section
    if not section or not tested_labels(section):
        return [measure]
    return [
        _Measure(
            measure_name(section, label),
            [gap for gap in measure.main_gaps if gap["label"] == label],
            [gap for gap in measure.interactions if gap["label"] == label],
            [gap for gap in measure.narrower_gaps if gap["label"] == label],
            section,
        )
        for label in dict.fromkeys(gap["label"] for gap in measure.main_gaps)
    ]


def _sort_key(stated: Claim) -> tuple[bool, int, int, float]:
    """Return a claim's sort key: details last, then by kind, by tier, and the clearest first."""
    return stated.tier == DETAIL, _ORDER_OF_KINDS.index(stated.kind), stated.tier, -stated.clarity


def _saying_if_pooled(stated: Claim, names: Names) -> Claim:
    """Have a claim say that it pools the groups, unless it is about one of them."""
    if names.design.group in (stated.levels or {}):
        return stated
    return stated._replace(text=f"{stated.text} This pools all the groups.")


def _gap_claims(measure: _Measure, names: Names) -> Iterator[Claim]:
    """State each main gap that stands out. Many that point the same way are also summarised."""
    differing_by_model = {
        (interaction["factor"], interaction["level"])
        for interaction in measure.interactions
        if interaction["by"]["factor"] == MODEL_FACTOR and stands_out(interaction)
    }
    standing_out = [gap for gap in measure.main_gaps if stands_out(gap)]
    similar_gaps: dict[object, list[AnyGap]] = {}
    for gap in _without_repeats_by_model(standing_out, differing_by_model):
        is_higher = (measure.difference(gap).estimate or 0) > 0
        key = (gap["factor"], gap["reference"], str(gap["within"]), is_higher, gap["caution"])
        similar_gaps.setdefault(key, []).append(gap)

    for gaps in similar_gaps.values():
        single_claims = [_gap_claim(measure, names, gap) for gap in gaps]
        if len(gaps) <= MAX_NAMED:
            yield from single_claims
        else:
            yield _summary_claim(measure, names, gaps, single_claims)
            yield from (single._replace(tier=DETAIL) for single in single_claims)


def _interaction_claims(measure: _Measure, names: Names) -> list[Claim]:
    """State each interaction that stands out, the clearest first."""
    standing_out = [interaction for interaction in measure.interactions if stands_out(interaction)]
    stated = [
        _interaction_claim(measure, names, interaction)
        for interaction in _without_repeats_by_model(standing_out)
    ]
    stated.sort(key=lambda one_claim: -one_claim.clarity)
    return with_first_few_in_tier(1, stated)


def _unvalidated_claims(measure: _Measure, names: Names) -> list[Claim]:
    """State the gaps that only the judge has seen, unless it failed a self-check."""
    section = measure.section
    # The grader's figures are the report's accuracy, which has been stated.
    if not section or section["failed_checks"] or section["judge"] == GRADER:
        return []
    gaps = [gap for gap in measure.main_gaps if seen_by_the_judge_alone(gap)]
    stated = [_unvalidated_claim(measure, names, gap) for gap in _without_repeats_by_model(gaps)]
    return with_first_few_in_tier(0, stated)


def _without_repeats_by_model(
    gaps: Sequence[AnyGap], differing_by_model: Collection[tuple[str, str]] = ()
) -> Iterator[AnyGap]:
    """Yield a gap once for all the models, unless it shows only in some or differs among them.

    `differing_by_model` has the factor and the level of each gap that does differ.
    """
    versions_by_gap: dict[str, list[AnyGap]] = {}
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


def _sentence(measure: _Measure, names: Names, text: str, gap: AnyGap) -> str:
    """Open a sentence with where a gap holds, and with whether it is averaged over the models."""
    pairs = names.design.pairs
    rates_pairs = measure.section is not None and measure.section["unit"] == "pair"
    compares_the_models = rates_pairs and pairs is not None and pairs.vary == MODEL_FACTOR
    pools_the_models = len(names.design.models) > 1 and MODEL_FACTOR not in levels_of(gap)
    if pools_the_models and not compares_the_models:
        text = f"averaged over the models, {text}"
    return names.sentence(text, gap["within"])


def _comparison_text(measure: _Measure, names: Names, gap: AnyGap, difference: Estimate) -> str:
    """Say how much higher or lower a measure was at a gap's level than at its reference."""
    level, reference = sides_with_prepositions(names, gap)
    if measure.section and measure.on_a_scale:
        amount, bounds = describe_score_gap(difference)
        lowest, highest = measure.section["scale"]
        return (
            f"{measure.name} was {amount} {level} than {reference}, "
            f"on a scale of {lowest} to {highest} ({bounds})."
        )
    amount, bounds = describe_share_gap(difference)
    return f"{measure.name} was {amount} {level} than {reference} ({bounds})."


def _as_claim(measure: _Measure, names: Names, text: str, gap: AnyGap) -> Claim:
    """Turn the text about a gap or an interaction into a claim, with its examples' levels."""
    at_reference = {gap["factor"]: gap["reference"]}
    against: list[Levels] = [at_reference]
    if gap.get("by"):
        at_other_reference = {gap["by"]["factor"]: gap["by"]["reference"]}
        against += [at_other_reference, at_reference | at_other_reference]
    sentence = _sentence(measure, names, text, gap)
    stated = claim_from_row(sentence, gap, levels_of(gap), measure.difference(gap), measure.style)
    return stated._replace(against=against, criterion=measure.criterion)


def _gap_claim(measure: _Measure, names: Names, gap: AnyGap) -> Claim:
    """State one gap."""
    text = _comparison_text(measure, names, gap, measure.difference(gap))
    return _as_claim(measure, names, text, gap)


def _summary_claim(
    measure: _Measure, names: Names, gaps: list[AnyGap], single_claims: list[Claim]
) -> Claim:
    """State in one sentence that many levels differ from their reference in the same direction."""
    first = gaps[0]
    factor = first["factor"]
    reference = first["reference"]
    sizes = sorted((measure.difference(gap).estimate or 0 for gap in gaps), key=abs)
    compared_levels = {
        gap["level"]
        for gap in measure.main_gaps
        if gap["factor"] == factor and gap["reference"] == reference
    }
    direction = "higher" if sizes[0] > 0 else "lower"
    at_reference = names.with_preposition(factor, reference)
    text = (
        f"{measure.name} was {direction} for {len(gaps)} of the {len(compared_levels)} other "
        f"levels of {factor} than {at_reference}, "
        f"by {measure.size(sizes[0])} to {measure.size(sizes[-1])} points."
    )
    rests_on_inferred = any(gap.get("inferred", {}).get("decisive") for gap in gaps)
    qualifiers = {"caution": first["caution"], "inferred": {"decisive": rests_on_inferred}}
    sentence = _sentence(measure, names, text, first)
    summary = claim_from_row(sentence, qualifiers, None, measure.difference(first))
    clarity = median_high(single.clarity for single in single_claims)
    return summary._replace(clarity=clarity, criterion=measure.criterion)


def _interaction_claim(measure: _Measure, names: Names, interaction: AnyGap) -> Claim:
    """State how a gap changed from the reference of another factor to one of its levels."""
    change = measure.difference(interaction)
    level, reference = side_phrases(names, interaction)
    here, there = sides_with_prepositions(names, interaction["by"])
    subject = f"the difference in {measure.name} between {level} and {reference}"
    if measure.section:
        text = (
            f"{subject} changed by {styled(change.estimate or 0, measure.style)} points "
            f"{here} against {there} (95% CI {interval(change, measure.style)})."
        )
    else:
        other_factor = interaction["by"]["factor"]
        factor_name = "the model" if other_factor == MODEL_FACTOR else other_factor
        gap_here = format_percentage_points(interaction["at_level"].estimate)
        gap_there = format_percentage_points(interaction["at_reference"].estimate)
        size = format_percentage_points(change.estimate or 0)
        text = (
            f"{subject} depended on {factor_name}: it was {gap_here} points {here} "
            f"and {gap_there} {there} (a change of {size}, 95% CI {interval(change, 'points')})."
        )
    return _as_claim(measure, names, text, interaction)


def _unvalidated_claim(measure: _Measure, names: Names, gap: AnyGap) -> Claim:
    """State a gap that rests on the judge's word alone."""
    comparison = _comparison_text(measure, names, gap, gap["judge_only"])
    sentence = _sentence(measure, names, f"by the judge alone, {comparison}", gap)
    return Claim(
        "unvalidated",
        f"{sentence} {JUDGE_MAY_BE_BIASED}",
        levels=levels_of(gap),
        against=[{gap["factor"]: gap["reference"]}],
        criterion=measure.criterion,
    )


def _no_difference_claims(
    measure: _Measure, names: Names, stated: Sequence[Claim]
) -> Iterator[Claim]:
    """Say, for each factor, at which of its tested levels nothing was found."""
    levels_with_findings = _levels_with_findings(measure, stated)
    for factor in dict.fromkeys(gap["factor"] for gap in measure.main_gaps):
        tested = [
            gap
            for gap in measure.main_gaps
            if gap["factor"] == factor and gap["p_adjusted"] is not None
        ]
        null_gaps = [gap for gap in tested if (factor, gap["level"]) not in levels_with_findings]
        # The sentence about the models speaks of them all, so it must hold for them all.
        if not null_gaps or (factor == MODEL_FACTOR and len(null_gaps) < len(tested)):
            continue
        fewest_fixed = min(len(gap["within"]) for gap in null_gaps)
        most_pooled = [gap for gap in null_gaps if len(gap["within"]) == fewest_fixed]
        yield _no_difference_claim(measure, names, most_pooled, tested)


def _levels_with_findings(measure: _Measure, stated: Sequence[Claim]) -> set[tuple[str, str]]:
    """Return each factor and level at which something stands out, or that a claim is about."""
    noted = set()
    for gap in (*measure.main_gaps, *measure.interactions, *measure.narrower_gaps):
        if stands_out(gap):
            noted.add((gap["factor"], gap["level"]))
            if gap.get("by"):
                noted.add((gap["by"]["factor"], gap["by"]["level"]))
    for other in stated:
        if other.criterion == measure.criterion and other.is_a_gap and not other.against:
            noted.update((other.levels or {}).items())
    return noted


def _no_difference_claim(
    measure: _Measure, names: Names, null_gaps: Sequence[AnyGap], tested: Sequence[AnyGap]
) -> Claim:
    """State that nothing was found in `null_gaps`, which are among a factor's `tested` gaps."""
    first = null_gaps[0]
    sentences = [
        f"no difference in {measure.name} was found {_between_phrase(names, null_gaps, tested)}.",
        *_null_result_caveats(measure, names, null_gaps),
    ]
    within = {factor: level for factor, level in first["within"].items() if factor != MODEL_FACTOR}
    levels = None
    if within or len(null_gaps) == 1:
        group_factor = names.design.group
        levels = {
            factor: level for factor, level in levels_of(first).items() if factor == group_factor
        }
    text = names.sentence(" ".join(sentences), within)
    return Claim("no difference", text, levels=levels, criterion=measure.criterion)


def _between_phrase(names: Names, null_gaps: Sequence[AnyGap], tested: Sequence[AnyGap]) -> str:
    """Return the phrase that says between which levels nothing was found."""
    factor = null_gaps[0]["factor"]
    if factor == MODEL_FACTOR:
        return "between the models"
    reference = names.phrase(factor, null_gaps[0]["reference"])
    levels = list(dict.fromkeys(gap["level"] for gap in null_gaps))
    if len(levels) <= MAX_NAMED:
        phrases = [names.phrase(factor, level) for level in levels]
        return f"between {reference} and {listed(phrases, 'or')}"
    if len(levels) < len({gap["level"] for gap in tested}):
        return f"between {reference} and any one of the remaining {len(levels)} levels of {factor}"
    return f"between {reference} and any one of the {len(levels)} levels of {factor}"


def _null_result_caveats(
    measure: _Measure, names: Names, null_gaps: Sequence[AnyGap]
) -> Iterator[str]:
    """Say how large a gap could have been detected, and what else qualifies finding none."""
    detectable = median_high(gap["detectable"] or float("inf") for gap in null_gaps)
    lowest, highest = measure.section["scale"] if measure.section else (0, 1)
    source = "The ratings" if measure.section else "The study"
    if detectable < highest - lowest:
        yield f"{source} could have detected a gap of about {measure.size(detectable)} points."
    elif any(gap.get("separate_raters") for gap in null_gaps):
        yield (
            "Different people rated them, so a gap could not have been told from a difference "
            "between the raters."
        )
    else:
        yield f"{source} could not have detected a gap of any size."

    away_from_zero = {gap["level"] for gap in null_gaps if measure.difference(gap).excludes_zero}
    if away_from_zero:
        yield (
            f"For {counted(len(away_from_zero), 'level')} the interval excludes zero, "
            "but the adjusted test does not."
        )
    varying = [
        names.phrase(gap["factor"], gap["level"])
        for gap in null_gaps
        if gap["robustness"] == DEPENDS
    ]
    if varying:
        which = listed(varying) if len(varying) <= MAX_NAMED else counted(len(varying), "level")
        yield f"That is on average: for {which}, the gap depended on the setting."
