"""The methods' paragraph on each rubric: its task, its judge, its raters and their analysis.

The manifest is the record of the study's design, models, judges and campaigns.
"""

from collections.abc import Iterator

from generation.backends.parameters import in_words
from judges.defaults import GRADER
from persona_core.keys import content_key
from persona_measures.rubrics.spec import context_caveat
from persona_measures.scales import scale_named, wording_of
from persona_reports.exports.manifest_types import Manifest, ManifestJudge
from persona_reports.naming import counted, listed
from persona_reports.paragraphs import Paragraph, paragraph
from persona_reports.sections.design import with_versions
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


def methods(sections: list[RatedSection], manifest: Manifest) -> list[Paragraph]:
    """Return a paragraph for each rubric."""
    criteria_by_rubric: dict[str, list[RatedSection]] = {}
    for section in sections:
        criteria_by_rubric.setdefault(section["rubric_key"], []).append(section)
    paragraphs = []
    for criteria in criteria_by_rubric.values():
        paragraphs += paragraph(_rubric_title(criteria[0], manifest), _rating(criteria, manifest))
    return paragraphs


def _rubric_title(section: RatedSection, manifest: Manifest) -> str:
    """Return the title of the whole rubric that a criterion is part of."""
    for rubric in manifest["rubrics"]:
        if content_key("rubric", rubric) == section["rubric_key"]:
            return str(rubric["title"])
    return section["rubric"]


def _rating(criteria: list[RatedSection], manifest: Manifest) -> Iterator[str]:
    """Say how one rubric's criteria were scored: the task, the judge, the raters, the analysis."""
    first = criteria[0]
    yield from _rating_task(criteria)
    if first["judge"] == GRADER:
        yield (
            "Foil's grader took the place of a judge, so the corrected share of “yes” is the "
            "accuracy that the raters would find."
        )
    judges = [judge for judge in manifest["judges"] if judge["name"] == first["judge"]]
    if judges:
        yield from _judge(judges[0], criteria, manifest)

    if first["ratings"]:
        yield from _raters(first, manifest)
        yield from _analysis_of_ratings(criteria)
    elif judges:
        yield "No person has rated any item, so nothing checks the judge."
    else:
        yield "Nothing has been scored yet."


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


def _judge(judge: ManifestJudge, criteria: list[RatedSection], manifest: Manifest) -> Iterator[str]:
    """Say which model judged, and how its scores were obtained."""
    definition = judge["definition"]
    if not definition:
        yield f"The scores of the judge, {judge['name']}, were imported."
        return

    method = _JUDGE_METHODS[definition["method"]].format(**definition)
    if definition["method"] == "probabilities" and not all(map(_has_expected_score, criteria)):
        method = (
            "answered without giving reasons. On a scale of digits, its expected score was taken"
        )
    yield f"The judge, {with_versions(definition['model'], manifest)}, {method}."

    scores_pairs = criteria[0]["unit"] == "pair"
    if scores_pairs:
        yield "It scored each pair in both orders, and the two were averaged."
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


def _raters(section: RatedSection, manifest: Manifest) -> Iterator[str]:
    """Say how many people rated how many items, and what was hidden from them."""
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

    if validation["masked"]:
        terms = sorted({term for campaign in campaigns for term in campaign["masked_terms"]})
        yield f"These identity terms were masked in the text that they saw: {', '.join(terms)}."
    elif rated_in_foil and "persona" not in section["shown"]:
        yield "They were not told an item's persona, and its text was not masked."


def _analysis_of_ratings(criteria: list[RatedSection]) -> Iterator[str]:
    """Say how agreement was measured, how the means were corrected, and how they were tested."""
    validation = criteria[0]["validation"]
    kinds = {section["kind"] for section in criteria}
    if validation["alpha"].known:
        alphas = sorted({alpha_name(kind) for kind in kinds})
        yield f"Their agreement is Krippendorff's {listed(alphas, 'or')} (Krippendorff, 2004)."
    if criteria[0]["judge"]:
        measures = sorted({wording_of(kind).agreement.full_name for kind in kinds})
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
