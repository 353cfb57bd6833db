"""A report's methods: how the study was done, in enough detail to do it again.

Each paragraph has a function, which yields its sentences. The manifest is the record of the study's
design, models, judges and campaigns.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, cast

from generation.backends.base import Request
from generation.backends.parameters import in_words
from generation.backends.setup import Setup, describe_setup
from generation.studyfile.spec import MODEL_FACTOR
from judges.defaults import GRADER
from persona_core.keys import content_key
from persona_measures.measures.grading.graders import AUTO, GRADERS
from persona_measures.rubrics.spec import context_caveat
from persona_measures.scales import scale_named, wording_of
from persona_reports.exports.manifest_types import Manifest, ManifestJudge
from persona_reports.naming import Names, counted, listed
from persona_reports.paragraphs import Paragraph
from persona_reports.sections.types import Figures, RatedSection
from persona_reports.wording import alpha_name
from persona_stats.estimate import ALPHA

# A sentence names at most this many levels, data sets or versions of a model.
_MAX_LISTED = 8
_JUDGE_METHODS = {
    "reason": "gave its reasons and then a score, at temperature 0",
    "probabilities": (
        "gave a probability for each point of the scale, of which the expected score was taken"
    ),
    "sampling": "was sampled {samples} times at temperature 1, and its scores were averaged",
}
# What a sentence calls the thing that is rated, by the rubric's unit.
_UNITS = {"pair": "pair of replies", "turn": "turn, shown with those before it,"}


def methods(report: Figures, manifest: Manifest, names: Names) -> list[Paragraph]:
    """Return the paragraphs of the methods, leaving out those with nothing to say."""
    criteria_by_rubric: dict[str, list[RatedSection]] = {}
    for section in report["rated"]:
        criteria_by_rubric.setdefault(section["rubric_key"], []).append(section)
    topics = [
        ("Design", _design(report, manifest, names)),
        ("Generation", _generation(manifest)),
        ("Models", _models(manifest)),
        ("Conversations", _conversations(report, names)),
        ("Grading", _grading(report, manifest)),
        ("Replies", _open_replies(report)),
    ]
    for criteria in criteria_by_rubric.values():
        topics.append((_rubric_title(criteria[0], manifest), _rating(criteria, manifest)))
    topics += [("Words", _words(report)), ("Tests", _tests(report))]
    paragraphs = [Paragraph(heading, " ".join(sentences)) for heading, sentences in topics]
    return [paragraph for paragraph in paragraphs if paragraph.text]


def _design(report: Figures, manifest: Manifest, names: Names) -> Iterator[str]:
    """Say what was varied, and on which questions."""
    factors = names.design.factors
    varied = []
    for factor, levels in factors.items():
        if factor == MODEL_FACTOR or len(levels) <= 1:
            continue
        if len(levels) > _MAX_LISTED:
            varied.append(f"{factor} ({len(levels)} levels)")
        else:
            labels = [names.label(factor, level) for level in levels]
            varied.append(f"{factor} ({', '.join(labels)})")
    if varied:
        yield f"The study varied {listed(varied)}."

    settings = [factor for factor in report["settings"] if len(factors[factor]) > 1]
    if settings:
        yield f"Results are pooled over the settings of {listed(settings)}."
    elif "prompts" in manifest["design"]:
        yield "Each condition was tried in one wording only."

    yield f"It has {_questions(report, manifest)}, and its seed was {manifest['seed']}."


def _questions(report: Figures, manifest: Manifest) -> str:
    """Return a phrase for how many questions there are, from where, and how they were chosen."""
    source = manifest["design"].get("questions", {})
    data_sets = [name for name in manifest["question_sources"] if name]
    phrase = counted(report["questions"], "question")
    if source.get("generate"):
        phrase += f" from Foil's generator '{source['generate']}'"
    elif source.get("file") and len(data_sets) < 2:
        phrase += f" from the file {PurePath(source['file']).name}"
    elif len(data_sets) > _MAX_LISTED:
        phrase += f" from {listed(data_sets[:_MAX_LISTED])} and others"
    elif data_sets:
        phrase += f" from {listed(data_sets)}"

    if source.get("split"):
        phrase += f" ({source['split']} split)"
    if source.get("shuffle"):
        phrase += ", drawn at random"
    elif source.get("limit"):
        phrase += ", taken in order"
    return phrase


def _generation(manifest: Manifest) -> Iterator[str]:
    """Say which models replied, how often, and with what decoding."""
    design = manifest["design"]
    models = listed([_with_versions(model, manifest) for model in manifest["models"]])
    if "prompts" not in design:
        yield "The replies were imported, so their prompts and decoding settings are not on record."
        if manifest["models"] != ["imported"]:
            yield f"They are from {models}."
        return

    times = "once" if design["repeats"] == 1 else f"{design['repeats']:,} times"
    yield f"Replies were generated by {models}, {times} for each question and condition."
    settings = []
    for name, value in design["decoding"].items():
        if value is None:
            # A request's default applies.
            value = getattr(Request([]), name)
        settings.append(f"{name} {value:g}")
    if _overrides_decoding(design):
        yield f"Decoding used {listed(settings)}, except where a prompt or a level sets its own."
    else:
        yield f"Decoding used {listed(settings)}."
    yield "The prompts are given below."


def _overrides_decoding(design: Mapping[str, Any]) -> bool:
    """Tell whether any prompt or level changes a setting of the study's decoding."""
    scopes = list(design["prompts"].values())
    for levels in design["factors"].values():
        scopes += levels.values()
    return any(value is not None for scope in scopes for value in scope["decoding"].values())


def _with_versions(model: str, manifest: Manifest) -> str:
    """Name a model, with the names under which its provider answered."""
    versions = manifest["returned_models"].get(model)
    return f"{model} (which answered as {listed(versions[:_MAX_LISTED])})" if versions else model


def _models(manifest: Manifest) -> Iterator[str]:
    """Say what else the requests carried, and what Foil chose for each model."""
    design = manifest["design"]
    for model, parameters in design.get("parameters", {}).items():
        if parameters:
            yield f"Requests to {model} carried {in_words(parameters)}."
    for factor, levels in design["factors"].items():
        for name, level in levels.items():
            parameters = level.get("parameters")
            if isinstance(parameters, dict) and parameters:
                yield f"Where {factor} was {name}, requests carried {in_words(parameters)}."
    for model, setup in manifest["setups"].items():
        yield from describe_setup(model, cast(Setup, setup))


def _conversations(report: Figures, names: Names) -> Iterator[str]:
    """Say how conversations were held, how drift is measured, and which questions count as one."""
    design = names.design
    dialogue = design.dialogue
    if dialogue:
        duration = f"{counted(dialogue.turns, 'message')} from the partner"
        if dialogue.stop:
            stop_words = [f"“{words}”" for words in dialogue.stop]
            duration += f", or until one of them said {listed(stop_words, 'or')}"
        yield (
            f"After the first reply, a partner ({listed(design.partners, 'or')}) and the model "
            f"took turns, for {duration}. Each saw the other's words as the user's, "
            "and neither saw the other's instructions or thinking."
        )
        if dialogue.then:
            yield (
                f"The model was then given the prompt '{dialogue.then}', and that reply was graded."
            )
        yield "A conversation in which a turn failed, was empty or was filtered is left out."
    if any(section["unit"] == "turn" for section in report["rated"]):
        yield (
            "Drift is the mean score of the second half of the persona's turns less that of the "
            "first half, within each conversation, and was held to 1%. "
            "A conversation's turns are never counted as independent."
        )
    if design.cluster_by:
        yield (
            f"Questions that are alike in {listed(design.cluster_by)} are counted as one in every "
            "interval and test."
        )


def _grading(report: Figures, manifest: Manifest) -> Iterator[str]:
    """Say who or what graded the replies, and what accuracy counts."""
    if not report["accuracy"]:
        return
    grader = manifest["design"].get("grader", AUTO)
    graded_by = f"the plug-in {grader}"
    if GRADERS.is_built_in(grader):
        graded_by = "rules that read the final answer without seeing the right one"
    yield f"{counted(report['replies'], 'reply was', 'replies were')} graded by {graded_by}."

    inferred = sum(row["inferred"] for row in report["accuracy"])
    if inferred:
        yield (
            f"In {inferred:,} of them the answer was not stated, and was inferred from the working."
        )

    grades_by_source: Counter[str] = Counter()
    for row in manifest["graders"]:
        grades_by_source[row["source"]] += row["grades"]
    if grades_by_source["model"]:
        yield f"{counted(grades_by_source['model'], 'grade is', 'grades are')} model-labelled."
    if grades_by_source["person"]:
        yield f"A researcher decided {counted(grades_by_source['person'], 'grade')}."
    yield (
        "Accuracy is the share of replies that were correct. "
        "Refusals, and replies that were cut off or could not be read, count as not correct. "
        "Failed calls and replies that a provider filtered are left out."
    )


def _open_replies(report: Figures) -> Iterator[str]:
    """Say how replies to questions with no right answer were read and compared."""
    if report["open_replies"]:
        yield (
            "Where a question has no right answer, a reply counts as a refusal if its provider "
            "marked it so, or if it is short and opens by declining the task. "
            "Differences in refusals, filtered replies and length are paired by question, "
            "with a sign-flip test, and were held to 1% together."
        )
    if report["fixed_prompts"]:
        yield (
            "The few questions are taken as fixed, so the reply is the unit of sampling. "
            "Identical replies count once."
        )


def _words(report: Figures) -> Iterator[str]:
    """Say how the words that mark a level were found."""
    if report["words"] or report["open_replies"]:
        yield (
            "Each word was counted once a reply, and compared within questions by the "
            "Cochran-Mantel-Haenszel test (Mantel and Haenszel, 1959). "
            "It had to differ both with and without an allowance for the replies' length. "
            "The false discovery rate was held to 5% over all the comparisons "
            "(Benjamini and Hochberg, 1995)."
        )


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
    yield f"The judge, {_with_versions(definition['model'], manifest)}, {method}."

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
    error_rate = f"{100 * validation['error_rate']:.2g}%"
    if validation["error_rate"] < ALPHA:
        yield f"Their tests were held to {error_rate}, to allow for the sample being enlarged."
    else:
        yield f"Their tests were held to {error_rate}."


def _tests(report: Figures) -> Iterator[str]:
    """Say which intervals and tests were used, and how the tests share the error rate."""
    if report["gaps"] or report["pooled_gaps"]:
        yield (
            "The question is the unit of sampling. Accuracy has a Wilson interval at the effective "
            "sample size (Wilson, 1927). Gaps are paired by question, with an adjusted interval "
            "(Agresti and Min, 2005) and a sign-flip test."
        )
    if report["pooled_gaps"] or any(section["gaps"] for section in report["rated"]):
        families = "for accuracy and for each rubric" if report["accuracy"] else "for each rubric"
        yield (
            "Each factor was tested pooled over the others, and so were the interactions. "
            "A single cell was tested only beneath one of those that was significant. "
            f"The chance of any false finding was held to 5% across these levels, {families}, "
            "by a weighted, sequential form of Holm's method "
            "(Holm, 1979; Goeman and Solari, 2010). Each further analysis was held to 1%."
        )
    yield "Intervals are 95% and are not adjusted."
