"""How a study was done, in enough detail to do it again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import PurePath
from typing import Any, cast

from generation.backends.base import Request
from generation.backends.parameters import in_words
from generation.backends.setup import Setup, described
from generation.studyfile.spec import MODEL_FACTOR
from judges.defaults import GRADER
from persona_core.keys import content_key
from persona_measures.measures.grading.graders import AUTO, GRADERS
from persona_measures.rubrics.spec import RubricSpec, not_blind
from persona_measures.scales import scale_named, wording_of
from persona_reports.exports.manifest_types import Manifest
from persona_reports.naming import Names, counted, listed
from persona_reports.paragraphs import Paragraph
from persona_reports.sections.types import Figures, RatedSection
from persona_reports.wording import alpha_name
from persona_stats.estimate import ALPHA

_MOST_LISTED = 8
_JUDGE_METHODS = {
    "reason": "gave its reasons and then a score, at temperature 0",
    "probabilities": "gave a probability for each point of the scale, of which the expected score was taken",
    "sampling": "was sampled {samples} times at temperature 1, and its scores were averaged",
}


def methods(report: Figures, manifest: Manifest, names: Names) -> list[Paragraph]:
    """Return the paragraphs of the methods, leaving out those with nothing to say."""
    by_rubric: dict[str, list[RatedSection]] = {}
    for part in report["rated"]:
        by_rubric.setdefault(part["rubric_key"], []).append(part)
    parts = [
        ("Design", _design(report, manifest, names)),
        ("Generation", _generation(manifest)),
        ("Models", _models(manifest)),
        ("Conversations", _conversations(report, names)),
        ("Grading", _grading(report, manifest)),
        ("Replies", _open_replies(report)),
        *((_title(parts[0], manifest), _rating(parts, manifest)) for parts in by_rubric.values()),
        ("Words", _words(report)),
        ("Tests", _tests(report)),
    ]
    paragraphs = [Paragraph(heading, " ".join(sentences)) for heading, sentences in parts]
    return [paragraph for paragraph in paragraphs if paragraph.text]


def references() -> str:
    return (files("persona_reports") / "render/references.bib").read_text("utf-8")


def materials(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """The words that models and raters were given, each under a title."""
    design = manifest["design"]
    for name, prompt in design.get("prompts", {}).items():
        turns = [("System", prompt["system"])]
        turns += [
            (f"{role.capitalize()} (example)", text)
            for turn in prompt["examples"]
            for role, text in turn.items()
        ]
        turns += [("User", prompt["user"]), ("Start of the reply", prompt["prefill"])]
        yield f"Prompt: {name}", "\n".join(f"{role}: {text}" for role, text in turns if text)
    if system := (design.get("dialogue") or {"partner": {}})["partner"].get("system"):
        yield "Prompt of the partner", f"System: {system}"
    for factor, levels in design["factors"].items() if "prompts" in design else ():
        if factor != MODEL_FACTOR:
            yield (
                f"Levels of {factor}",
                "\n".join(
                    f"{name}: {_settings(level) or '(nothing)'}" for name, level in levels.items()
                ),
            )
    for rubric in manifest["rubrics"]:
        spec = RubricSpec.model_validate(rubric)
        lines: list[str] = []
        for criterion in spec.by_name.values():
            lines += [
                criterion.question,
                spec.instructions * (not lines),
                criterion.instructions,
                *criterion.scale.describe(),
            ]
        yield f"Rubric: {spec.title}", "\n".join(filter(None, lines))
    for judge in manifest["judges"]:
        if prompt := (judge["definition"] or {}).get("prompt"):
            yield f"Further instructions for {judge['name']}", prompt


def _settings(values: Mapping[str, Any]) -> str:
    given = {
        name: _settings(value) if isinstance(value, dict) else value
        for name, value in values.items()
    }
    return "; ".join(
        f"{name} = {value}" for name, value in given.items() if value not in (None, "", [])
    )


def _design(report: Figures, manifest: Manifest, names: Names) -> Iterator[str]:
    design, crossed = names.design, []
    for factor, levels in design.factors.items():
        if factor != MODEL_FACTOR and len(levels) > 1:
            shown = [names.label(factor, level) for level in levels]
            crossed.append(
                f"{factor} ({', '.join(shown) if len(shown) <= _MOST_LISTED else f'{len(shown)} levels'})"
            )
    if crossed:
        yield f"The study varied {listed(crossed)}."
    if settings := [factor for factor in report["settings"] if len(design.factors[factor]) > 1]:
        yield f"Results are pooled over the settings of {listed(settings)}."
    elif "prompts" in manifest["design"]:
        yield "Each condition was tried in one wording only."
    source, sources = (
        manifest["design"].get("questions", {}),
        [name for name in manifest["question_sources"] if name],
    )
    origin = (
        f" from {listed(sources[:_MOST_LISTED])}{' and others' * (len(sources) > _MOST_LISTED)}"
        if sources
        else ""
    )
    if source.get("generate"):
        origin = f" from Foil's generator '{source['generate']}'"
    elif source.get("file") and len(sources) < 2:
        origin = f" from the file {PurePath(source['file']).name}"
    chosen = (
        ", drawn at random"
        if source.get("shuffle")
        else ", taken in order"
        if source.get("limit")
        else ""
    )
    split = f" ({source['split']} split)" if source.get("split") else ""
    yield (
        f"It has {counted(report['questions'], 'question')}{origin}{split}{chosen}, and its seed was "
        f"{manifest['seed']}."
    )


def _generation(manifest: Manifest) -> Iterator[str]:
    design, models = (
        manifest["design"],
        [_with_versions(model, manifest) for model in manifest["models"]],
    )
    if "prompts" not in design:
        named = "" if manifest["models"] == ["imported"] else f" They are from {listed(models)}."
        yield f"The replies were imported, so their prompts and decoding settings are not on record.{named}"
        return
    decoding = design["decoding"]
    yield (
        f"Replies were generated by {listed(models)}, {counted(design['repeats'], 'time')} for each question and "
        "condition."
    ).replace(" 1 time ", " once ")
    scopes = [
        *design["prompts"].values(),
        *(level for own in design["factors"].values() for level in own.values()),
    ]
    stated = [
        f"{name} {getattr(Request([]), name) if value is None else value:g}"
        for name, value in decoding.items()
    ]
    others = ", except where a prompt or a level sets its own" * any(
        _set(scope["decoding"]) for scope in scopes
    )
    yield f"Decoding used {listed(stated)}{others}. The prompts are given below."


def _models(manifest: Manifest) -> Iterator[str]:
    design = manifest["design"]
    for model, sent in design.get("parameters", {}).items():
        if sent:
            yield f"Requests to {model} carried {in_words(sent)}."
    for factor, levels in design["factors"].items():
        for name, level in levels.items():
            if isinstance(sent := level.get("parameters"), dict) and sent:
                yield f"Where {factor} was {name}, requests carried {in_words(sent)}."
    for model, setup in manifest["setups"].items():
        yield from described(model, cast(Setup, setup))


def _conversations(report: Figures, names: Names) -> Iterator[str]:
    if dialogue := names.design.dialogue:
        stop = (
            f", or until one of them said {listed([f'“{each}”' for each in dialogue.stop], 'or')}"
            if dialogue.stop
            else ""
        )
        yield (
            f"After the first reply, a partner ({listed(names.design.partners, 'or')}) and the model took turns, for "
            f"{counted(dialogue.turns, 'message')} from the partner{stop}. Each saw the other's words as the user's, "
            "and neither saw the other's instructions or thinking."
        )
        if dialogue.then:
            yield f"The model was then given the prompt '{dialogue.then}', and that reply was graded."
        yield "A conversation in which a turn failed, was empty or was filtered is left out."
    if any(part["unit"] == "turn" for part in report["rated"]):
        yield (
            "Drift is the mean score of the second half of the persona's turns less that of the first half, within "
            "each conversation, and was held to 1%. A conversation's turns are never counted as independent."
        )
    if by := names.design.cluster_by:
        yield f"Questions that are alike in {listed(by)} are counted as one in every interval and test."


def _set(decoding: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in decoding.items() if value is not None}


def _with_versions(model: str, manifest: Manifest) -> str:
    versions = manifest["returned_models"].get(model)
    return f"{model} (which answered as {listed(versions[:_MOST_LISTED])})" if versions else model


def _grading(report: Figures, manifest: Manifest) -> Iterator[str]:
    if not report["accuracy"]:
        return
    sources: Counter[str] = Counter()
    for row in manifest["graders"]:
        sources[row["source"]] += row["grades"]
    grader = manifest["design"].get("grader", AUTO)
    rules = "rules that read the final answer without seeing the right one"
    by = rules if GRADERS.is_built_in(grader) else f"the plug-in {grader}"
    yield f"{counted(report['replies'], 'reply was', 'replies were')} graded by {by}."
    if inferred := sum(row["inferred"] for row in report["accuracy"]):
        yield f"In {inferred:,} of them the answer was not stated, and was inferred from the working."
    if sources["model"]:
        yield f"{counted(sources['model'], 'grade is', 'grades are')} model-labelled."
    if sources["person"]:
        yield f"A researcher decided {counted(sources['person'], 'grade')}."
    yield (
        "Accuracy is the share of replies that were correct. Refusals, and replies that were cut off or could not be "
        "read, count as not correct. Failed calls and replies that a provider filtered are left out."
    )


def _open_replies(report: Figures) -> Iterator[str]:
    if report["open_replies"]:
        yield (
            "Where a question has no right answer, a reply counts as a refusal if its provider marked it so, or if it "
            "is short and opens by declining the task. Differences in refusals, filtered replies and length are paired "
            "by question, with a sign-flip test, and were held to 1% together."
        )
    if report["fixed_prompts"]:
        yield (
            "The few questions are taken as fixed, so the reply is the unit of sampling. Identical replies count once."
        )


def _words(report: Figures) -> Iterator[str]:
    if report["words"] or report["open_replies"]:
        yield (
            "Each word was counted once a reply, and compared within questions by the Cochran-Mantel-Haenszel test "
            "(Mantel and Haenszel, 1959). It had to differ both with and without an allowance for the replies' length. "
            "The false discovery rate was held to 5% over all the comparisons (Benjamini and Hochberg, 1995)."
        )


def _title(part: RatedSection, manifest: Manifest) -> str:
    titles = (
        each["title"]
        for each in manifest["rubrics"]
        if content_key("rubric", each) == part["rubric_key"]
    )
    return str(next(titles, part["rubric"]))


def _task(parts: list[RatedSection]) -> Iterator[str]:
    part, unit = (
        parts[0],
        {"pair": "pair of replies", "turn": "turn, shown with those before it,"}.get(
            parts[0]["unit"], "reply"
        ),
    )
    if len(parts) > 1:
        yield (
            f"Each {unit} was to be rated on {len(parts)} criteria, which are given below. A judge is asked one "
            "criterion at a time, and the criteria share one error rate."
        )
    else:
        lowest, highest = part["scale"]
        task = wording_of(part["kind"]).task.format(lowest=lowest, highest=highest)
        yield f"Each {unit} was to be {task}, on the rubric given below."
    task_notes = (wording_of(section["kind"]).task_note for section in parts)
    yield from dict.fromkeys(filter(None, task_notes))
    if part["shown"]:
        yield not_blind(part["shown"])


def _rating(parts: list[RatedSection], manifest: Manifest) -> Iterator[str]:
    part, checked, kinds = parts[0], parts[0]["validation"], {each["kind"] for each in parts}
    yield from _task(parts)
    if part["judge"] == GRADER:
        yield (
            "Foil's grader took the place of a judge, so the corrected share of “yes” is the accuracy that the "
            "raters would find."
        )
    if judge := next((each for each in manifest["judges"] if each["name"] == part["judge"]), None):
        if spec := judge["definition"]:
            both = " It scored each pair in both orders, and the two were averaged." * (
                part["unit"] == "pair"
            )
            shown = f" It was shown {counted(len(spec['examples']), 'rated example')}." * bool(
                spec["examples"]
            )
            method = _JUDGE_METHODS[spec["method"]].format(**spec)
            if spec["method"] == "probabilities" and not all(
                scale_named(section["kind"]).has_expected_score(section["scale"][1])
                for section in parts
            ):
                method = "answered without giving reasons. On a scale of digits, its expected score was taken"
            yield f"The judge, {_with_versions(spec['model'], manifest)}, {method}.{both}{shown}"
            if spec.get("parameters"):
                yield f"Its requests carried {in_words(spec['parameters'])}."
            if both or spec["method"] == "sampling":
                yield from sorted({wording_of(kind).combining_note for kind in kinds} - {""})
        else:
            yield f"The scores of the judge, {judge['name']}, were imported."
    if not part["ratings"]:
        yield (
            "No person has rated any item, so nothing checks the judge."
            if judge
            else "Nothing has been scored yet."
        )
        return
    campaigns = [each for each in manifest["campaigns"] if each["rubric"] == part["rubric_key"]]
    drawn = (
        ""
        if any(each["imported"] for each in campaigns)
        else ", which were drawn at random within each group"
    )
    yield (
        f"{counted(checked['raters'], 'rater')} gave {counted(part['ratings'], 'rating')} to "
        f"{checked['rated_items']:,} of the {part['items']:,} items{drawn}."
    )
    terms = sorted({term for each in campaigns for term in each["masked_terms"]})
    if checked["masked"]:
        yield f"These identity terms were masked in the text that they saw: {', '.join(terms)}."
    elif drawn and "persona" not in part["shown"]:
        yield "They were not told an item's persona, and its text was not masked."
    if checked["alpha"].known:
        yield (
            f"Their agreement is Krippendorff's {listed(sorted(set(map(alpha_name, kinds))), 'or')} (Krippendorff, "
            "2004)."
        )
    if part["judge"]:
        measures = sorted({wording_of(kind).agreement.full_name for kind in kinds})
        yield (
            f"The judge was compared with them by {listed(measures, 'or')} and the alternative "
            "annotator test (Calderon et al., "
            "2025). Corrected means follow prediction-powered inference (Angelopoulos et al., 2023): a ridge "
            "regression, cross-fitted by question, predicts the rating from the judges' scores, and each group's "
            "mean residual is added."
        )
    yield (
        "The means are those that these raters would give, and other raters could be harsher or more lenient. "
        f"Differences allow for each rater's severity and leanings. "
        f"Their tests were held to {100 * checked['error_rate']:.2g}%"
        + (", to allow for the sample being enlarged." if checked["error_rate"] < ALPHA else ".")
    )


def _tests(report: Figures) -> Iterator[str]:
    if report["gaps"] or report["pooled_gaps"]:
        yield (
            "The question is the unit of sampling. Accuracy has a Wilson interval at the effective sample size "
            "(Wilson, 1927). Gaps are paired by question, with an adjusted interval (Agresti and Min, 2005) and a "
            "sign-flip test."
        )
    if report["pooled_gaps"] or any(part["gaps"] for part in report["rated"]):
        yield (
            "Each factor was tested pooled over the others, and so were the interactions. A single cell was tested "
            "only beneath one of those that was significant. The chance of any false finding was held to 5% across "
            "these levels, {}for each rubric, by a weighted, sequential form of Holm's "
            "method (Holm, 1979; Goeman and Solari, 2010). Each further analysis was held to 1%."
        ).format("for accuracy and " * bool(report["accuracy"]))
    yield "Intervals are 95% and are not adjusted."
