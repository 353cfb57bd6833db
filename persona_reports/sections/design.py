"""The section on a study's size, and on how it was done, in enough detail to do it again.

Each paragraph of the methods has a function, which yields its sentences. The manifest is the record
of the study's design, models, judges and campaigns.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple, cast

from generation.backends.base import Request
from generation.backends.parameters import in_words
from generation.backends.setup import Setup, describe_setup
from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.data.outcomes import UNANSWERED, ended_as
from persona_reports.data.study import ONLY_SHARED_QUESTIONS, StoredStudyData
from persona_reports.exports.manifest_types import Manifest
from persona_reports.group_view import GroupView
from persona_reports.naming import Names, counted, listed
from persona_reports.paragraphs import paragraph
from persona_reports.sections.base import Context, Presented
from persona_reports.sheets import Sheet
from persona_reports.tables import Tables
from persona_reports.types import DesignFigures

# A sentence names at most this many levels, data sets or versions of a model.
_MAX_LISTED = 8


class Size(NamedTuple):
    """A study's figures, its number of replies in each group, and what limits its design."""

    figures: DesignFigures
    replies_by_group: Mapping[str, int]
    warnings: list[str]


def weight(data: StoredStudyData) -> float:
    """Claim nothing of the error rate, since nothing here is tested."""
    return 0


def compute(data: StoredStudyData, share: float) -> Size:
    """Count a study's questions and replies."""
    trials = data.every_trial
    answered = trials[~ended_as(trials["outcome"].to_numpy(int), *UNANSWERED)]
    replies_by_group: Counter[str] = Counter()
    for condition, count in answered["condition"].value_counts().items():
        replies_by_group[data.levels[int(str(condition))].get(data.design.group or "", "")] += count
    pairs = data.design.pairs
    figures = DesignFigures(
        pairs={"vary": pairs.vary, "levels": pairs.levels} if pairs else None,
        settings=data.setting_factors,
        sampled=data.sampled_factors,
        questions=data.question_count,
        replies=len(answered),
    )
    return Size(figures, replies_by_group, list(_warnings(data)))


def _warnings(data: StoredStudyData) -> Iterator[str]:
    """Warn where the comparisons rest on less than the number of replies suggests."""
    if data.questions_are_uneven:
        yield ONLY_SHARED_QUESTIONS
    if data.repeats_are_copies:
        yield (
            "Most repeats of a question gave the same reply, or nearly. Such copies may count only "
            "once, and it then takes more questions, not more repeats, to show a gap."
        )


def for_group(result: Size, view: GroupView) -> Size:
    """Count only the replies of the group and of its reference."""
    replies = sum(result.replies_by_group[group] for group in view.kept_groups)
    return result._replace(figures={**result.figures, "replies": replies})


def present(result: Size, context: Context) -> Presented:
    """Describe what was varied, and how the replies came about."""
    manifest = context.manifest
    methods = [
        *paragraph("Design", _design(result.figures, manifest, context.names)),
        *paragraph("Generation", _generation(manifest)),
        *paragraph("Models", _models(manifest)),
        *paragraph("Conversations", _conversations(context.names)),
    ]
    return Presented(result.figures, warnings=result.warnings, methods=methods)


def sheets(tables: Tables) -> list[Sheet]:
    """Add no table."""
    return []


def _design(report: DesignFigures, manifest: Manifest, names: Names) -> Iterator[str]:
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

    if report["sampled"]:
        yield (
            f"The levels of {listed(report['sampled'])} each lie inside one group. They are taken "
            "for a sample that stands for it, and are not compared with each other."
        )
    settings = [factor for factor in report["settings"] if len(factors[factor]) > 1]
    if settings:
        yield f"Results are pooled over the settings of {listed(settings)}."
    elif "prompts" in manifest["design"]:
        yield "Each condition was tried in one wording only."

    yield f"It has {_questions(report, manifest)}, and its seed was {manifest['seed']}."


def _questions(report: DesignFigures, manifest: Manifest) -> str:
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
    models = listed([with_versions(model, manifest) for model in manifest["models"]])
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


def with_versions(model: str, manifest: Manifest) -> str:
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


def _conversations(names: Names) -> Iterator[str]:
    """Say how conversations were held, and which questions count as one."""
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
    if design.cluster_by:
        yield (
            f"Questions that are alike in {listed(design.cluster_by)} are counted as one in every "
            "interval and test."
        )
