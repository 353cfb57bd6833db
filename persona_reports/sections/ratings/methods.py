"""The methods' paragraph on each rubric: its task, its judge, its raters and their analysis.

The manifest is the record of the study's design, models, judges and campaigns.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from generation.backends.parameters import in_words
from judges.defaults import GRADER
from judges.scoring.frames import StudyScores
from persona_core.keys import content_key
from persona_measures.rubrics.spec import context_caveat
from persona_measures.scales import scale_named, wording_of
from persona_reports.exports.manifest_types import Manifest
from persona_reports.naming import capitalised, counted, listed
from persona_reports.paragraphs import Paragraph, paragraph
from persona_reports.sections.design import with_versions
from persona_reports.sections.ratings.validation import validation_sentences
from persona_reports.types import RatedSection
from persona_reports.wording import alpha_name

_JUDGE_METHODS = {
    "reason": "gave its reasons and then a score, at temperature 0",
    "probabilities": (
        "gave a probability for each point of the scale, of which the expected score was taken"
    ),
    "sampling": "was sampled {samples} times at temperature 1, and its scores were averaged",
}


# What a sentence calls the thing that is rated, by the rubric's unit.
_UNITS = {"pair": "pair of replies", "turn": "turn, shown with those before it,"}


class UsedJudge(NamedTuple):
    """A judge whose scores enter a criterion's figures. An imported one has no definition."""

    name: str
    definition: dict[str, Any] | None
    is_main: bool
    is_tuned: bool
    is_retired: bool


def used_judges(rated: StudyScores) -> list[UsedJudge]:
    """Return a criterion's main judge, and then any others that help to predict its ratings."""
    judges = rated.judges[:1]
    if len(rated.people):
        judges += [judge for judge in rated.predicting_judges() if judge is not rated.judges[0]]
    return [
        UsedJudge(
            judge.name,
            judge.definition,
            is_main=place == 0,
            is_tuned=judge.tuned,
            is_retired=judge not in rated.judges,
        )
        for place, judge in enumerate(judges)
    ]


def methods(
    sections: list[RatedSection], judges: Mapping[str, list[UsedJudge]], manifest: Manifest
) -> list[Paragraph]:
    """Return a paragraph for each rubric, and one on the validation of each criterion.

    `judges` are by the criterion's name.
    """
    criteria_by_rubric: dict[str, list[RatedSection]] = {}
    for section in sections:
        criteria_by_rubric.setdefault(section["rubric_key"], []).append(section)
    rubrics = {content_key("rubric", rubric): rubric for rubric in manifest["rubrics"]}
    title_counts = Counter(rubrics[key]["title"] for key in criteria_by_rubric)

    paragraphs = []
    for key, criteria in criteria_by_rubric.items():
        title = rubrics[key]["title"]
        if title_counts[title] > 1:
            is_alone = criteria[0]["criteria"] == 1
            title = criteria[0]["rubric"] if is_alone else f"{title} ({rubrics[key]['name']})"
        paragraphs += paragraph(title, _rating(criteria, judges, manifest))
        for section in criteria:
            heading = f"Validation of “{section['rubric']}”"
            paragraphs += paragraph(heading, validation_sentences(section))
    return paragraphs


def _rating(
    criteria: list[RatedSection], judges: Mapping[str, list[UsedJudge]], manifest: Manifest
) -> Iterator[str]:
    """Say how one rubric's criteria were scored: the task, the judges, the raters, the analysis."""
    yield from _rating_task(criteria)
    yield from _judges(criteria, judges, manifest)
    if any(section["ratings"] for section in criteria):
        yield from _raters(criteria, manifest)
        yield from _analysis_of_ratings(criteria)
    elif any(section["judge"] for section in criteria):
        yield "No person has rated any item, so nothing checks the judge."
    else:
        yield "Nothing has been scored yet."


def _judges(
    criteria: list[RatedSection], judges: Mapping[str, list[UsedJudge]], manifest: Manifest
) -> Iterator[str]:
    """Describe each judge once, and name its criteria unless it scored them all."""
    distinct: list[UsedJudge] = []
    for section in criteria:
        distinct += [judge for judge in judges[section["criterion"]] if judge not in distinct]
    for judge in sorted(distinct, key=lambda judge: not judge.is_main):
        scored = [section for section in criteria if judge in judges[section["criterion"]]]
        first, *rest = _judge(judge, scored, manifest)
        if len(scored) < len(criteria):
            first = f"On {_titles(scored)}, {first[0].lower()}{first[1:]}"
        yield from (first, *rest)
        if judge.is_tuned:
            yield (
                "It was revised after studying some of the ratings, so it was validated on the "
                "other questions, and the corrected figures do not rest on it."
            )
        if not judge.is_main:
            yield "Its scores serve only to predict the ratings, for the corrected figures."

    unjudged = [section for section in criteria if not section["judge"]]
    if distinct and unjudged:
        yield f"No judge's scores were used on {_titles(unjudged)}."


def _titles(criteria: list[RatedSection]) -> str:
    return listed([f"“{section['rubric']}”" for section in criteria])


def _rating_task(criteria: list[RatedSection]) -> Iterator[str]:
    """Say what the judge and the raters were asked to do, and what else they were shown."""
    first = criteria[0]
    unit = _UNITS.get(first["unit"], "reply")
    if len(criteria) > 1:
        yield (
            f"Each {unit} was to be rated on {len(criteria)} criteria, which are given below. "
            "A judge is asked one criterion at a time, and the criteria share one error rate."
        )
    else:
        lowest, highest = first["scale"]
        task = wording_of(first["kind"]).task.format(lowest=lowest, highest=highest)
        yield f"Each {unit} was to be {task}, on the rubric given below."
    task_notes = (wording_of(section["kind"]).task_note for section in criteria)
    yield from dict.fromkeys(note for note in task_notes if note)
    if first["shown"]:
        yield context_caveat(first["shown"])


def _judge(judge: UsedJudge, criteria: list[RatedSection], manifest: Manifest) -> Iterator[str]:
    """Say which model judged, and how its scores were obtained."""
    if judge.name == GRADER:
        yield (
            "The grader took the place of a judge, so the corrected share of “yes” is the "
            "accuracy that the raters would find."
        )
        return
    role = "the judge"
    if not judge.is_main:
        role = "a retired judge" if judge.is_retired else "a further judge"
    definition = judge.definition
    if not definition:
        yield f"The scores of {role}, {judge.name}, were imported."
        return

    method = _JUDGE_METHODS[definition["method"]].format(**definition)
    if definition["method"] == "probabilities" and not all(map(_has_expected_score, criteria)):
        method = (
            "answered without giving reasons. On a scale of digits, its expected score was taken"
        )
    yield f"{capitalised(role)}, {with_versions(definition['model'], manifest)}, {method}."

    scores_pairs = criteria[0]["unit"] == "pair"
    if scores_pairs:
        yield "It scored each pair in both orders, and the two were averaged."
    if definition.get("prompt") and judge.is_retired:
        yield f"Its further instructions were: “{definition['prompt']}”"
    if definition["examples"]:
        yield f"It was shown {counted(len(definition['examples']), 'rated example')}."
    if definition.get("parameters"):
        yield f"Its requests carried {in_words(definition['parameters'])}."
    if scores_pairs or definition["method"] == "sampling":
        combining_notes = {wording_of(section["kind"]).combining_note for section in criteria}
        yield from sorted(note for note in combining_notes if note)


def _has_expected_score(section: RatedSection) -> bool:
    """Tell whether a judge's probabilities on a criterion can be averaged into a score."""
    _, highest = section["scale"]
    return scale_named(section["kind"]).has_expected_score(highest)


def _raters(criteria: list[RatedSection], manifest: Manifest) -> Iterator[str]:
    """Say how many people rated how many items, and what was hidden from them."""
    section = max(criteria, key=lambda criterion: criterion["ratings"])
    validation = section["validation"]
    campaigns = [
        campaign
        for campaign in manifest["campaigns"]
        if campaign["rubric"] == section["rubric_key"]
    ]
    # Of imported ratings, Foil knows neither how the items were chosen nor what raters were told.
    rated_in_foil = not any(campaign["imported"] for campaign in campaigns)
    items = f"{validation['rated_items']:,} of the {section['items']:,} items"
    if rated_in_foil:
        items += ", which were drawn at random within each group"
    raters = counted(validation["raters"], "rater")
    yield f"{raters} gave {counted(section['ratings'], 'rating')} to {items}."
    for criterion in criteria:
        if criterion["ratings"] != section["ratings"]:
            yield f"“{criterion['rubric']}” has only {counted(criterion['ratings'], 'rating')}."

    notes = (wording_of(criterion["kind"]).rating_page_note for criterion in criteria)
    for note in dict.fromkeys(filter(None, notes)):
        if rated_in_foil:
            yield note
        elif not all(campaign["imported"] for campaign in campaigns):
            yield f"{note} That is not known of the ratings that were imported."
    if not rated_in_foil:
        yield "Foil has no record of how imported ratings were gathered."

    if validation["masked"]:
        terms = sorted({term for campaign in campaigns for term in campaign["masked_terms"]})
        yield f"These identity terms were masked in the text that they saw: {', '.join(terms)}."
    elif rated_in_foil and "persona" not in section["shown"]:
        yield "They were not told an item's persona, and its text was not masked."


def _analysis_of_ratings(criteria: list[RatedSection]) -> Iterator[str]:
    """Say how agreement was measured, how the means were corrected, and how they were tested."""
    validation = criteria[0]["validation"]
    kinds = {section["kind"] for section in criteria}
    if any(section["validation"]["alpha"].known for section in criteria):
        alphas = sorted({alpha_name(kind) for kind in kinds})
        yield f"Their agreement is Krippendorff's {listed(alphas, 'or')} (Krippendorff, 2004)."
    judged_kinds = {section["kind"] for section in criteria if section["judge"]}
    if judged_kinds:
        measures = sorted({wording_of(kind).agreement.full_name for kind in judged_kinds})
        yield (
            f"The judge was compared with them by {listed(measures, 'or')} and the alternative "
            "annotator test (Calderon et al., 2025). "
            "Corrected means follow prediction-powered inference (Angelopoulos et al., 2023): "
            "a ridge regression, cross-fitted by question, predicts the rating from the judges' "
            "scores, and each group's mean residual is added."
        )
    yield (
        "The means are those that these raters would give, and other raters could be harsher or "
        "more lenient. Differences allow for each rater's severity and leanings."
    )
    yield (
        f"At this look, their tests were held to {100 * validation['error_rate']:.2g}%. "
        "A finding had to hold with the ratings of any excluded rater as well."
    )
