"""Calibrating a stored study, with what only its judges' verdicts and its campaigns can tell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from django.db.models import Count

from annotation.campaigns.masking import leakage_in_words, leakage_of
from annotation.models import Campaign, Rater, Rating
from annotation.models.counting import SetAside
from generation.models import Study
from judges.calibration.analysis import (
    calibrate,
    combine_criteria,
    reference_code,
    with_rater_groups,
)
from judges.calibration.results import CalibratedJudge, Calibration, StoredJudge
from judges.calibration.revising import held_out
from judges.calibration.standing import limit_to_study_size, standing
from judges.checks.results import check_results
from judges.defaults import DEFAULT_EPSILON
from judges.models import Judge, Verdict
from judges.scoring.frames import (
    StudyScores,
    item_scores,
    mixes_methods,
    person_ids,
    reply_lengths,
    study_scores,
)
from persona_core.advice import Advice, Option
from persona_core.errors import FoilError
from persona_measures.rubrics.spec import context_caveat
from persona_measures.scales import Pair
from persona_stats.agreement import pearson
from persona_stats.estimate import Estimate
from persona_stats.jackknife import jackknife
from persona_stats.judge_quality import judge_quality, ranking
from persona_stats.people import UNORDERED
from persona_stats.rater_groups import compare_raters
from persona_stats.scores import Scores


def calibrate_rubric(study: Study, found: StudyScores, **options: Any) -> Calibration:
    """Calibrate every criterion of a rubric. That of `found` is the main one in the result."""
    whole = found.whole
    if not whole.spec.criteria:
        return calibrate_study(study, found, **options)
    by_criterion = {}
    for place, name in enumerate(whole.spec.criteria):
        if place == found.place:
            by_criterion[name] = found
        elif place in whole.spec.measured_places:
            by_criterion[name] = study_scores(study, whole, found.variant, place)
    results = {
        name: calibrate_study(study, rated, **options) for name, rated in by_criterion.items()
    }
    return combine_criteria(results, found.rubric.spec.criterion_name)


def calibrate_study(study: Study, found: StudyScores, **options: Any) -> Calibration:
    """Compare a study's judges with its raters on one criterion, and estimate each group's score.

    The options are `reference`, `epsilon`, `width` and `by`. The last is a question of the
    questionnaire, by whose answers the raters are compared.
    """
    _require_figures(study, found)
    by = options.pop("by", None)
    options["reference"] = options.get("reference") or usual_reference(study, found)
    compared = found.scores(as_raters_saw=True)
    epsilon = options.get("epsilon", DEFAULT_EPSILON)
    judges = assess_judges(found, compared, found.judges, options["reference"], epsilon)
    result = calibrate(
        found.scores(), compared=compared, primary=found.primary, judges=judges, **options
    )
    result["study"] = study.name
    result["rubric"] = found.rubric.spec.title
    result["notes"] += [*notes_on_ratings(study, found), *_method_notes(found)]
    if by:
        result = _with_raters_compared(result, found, compared, by)
    if any(judge.tuned for judge in found.judges):
        result["ranking"] = ranking(_held_out(found, compared))
        result["ranked_on"] = "held-out questions"
    return result


def _require_figures(study: Study, found: StudyScores) -> None:
    """Refuse a study that has no items, and a criterion whose answers have no figures."""
    if found.items.empty:
        cure = "Let it run."
        if study.is_imported:
            cure = (
                "Give it pairs or a rubric with “Edit the design” on the site, or open a campaign."
            )
        raise FoilError(f"'{study.name}' has no items to rate yet. {cure}")
    if not found.scale.is_measured:
        title = found.rubric.spec.title
        raise FoilError(f"The answers on “{title}” have no figures. Export them to read them.")


def _with_raters_compared(
    result: Calibration, found: StudyScores, compared: Scores, by: str
) -> Calibration:
    """Add a comparison of the raters, grouped by their answers to the question that `by` names."""
    question = _question_named(by, found.campaigns)
    answers, are_numbered = _answers_to(question, found)
    result = with_rater_groups(result, compare_raters(compared, question, answers))
    if are_numbered:
        result["notes"].append(
            f"Raters answered “{question}” in their own words, so their answers are numbered, "
            "the commonest first. Give a question options to have its groups named."
        )
    return result


def questions_asked_of_raters(campaigns: Sequence[Campaign]) -> list[str]:
    """Return the questions about themselves that the raters of some campaigns have answered."""
    raters = Rater.objects.filter(campaign__in=campaigns).exclude(answers=None)
    questions: set[str] = set()
    for answers in raters.values_list("answers", flat=True):
        questions.update(answers or ())
    return sorted(questions)


def _question_named(by: str, campaigns: Sequence[Campaign]) -> str:
    """Return in full the one question that `by` is, or is a part of."""
    asked = questions_asked_of_raters(campaigns)
    if by in asked:
        return by
    fitting = [question for question in asked if by.casefold() in question.casefold()]
    if len(fitting) == 1:
        return fitting[0]
    if asked:
        cure = f"Choose one of: {'; '.join(fitting or asked)}"
    else:
        cure = Advice(
            "Ask it in the campaign's questionnaire, or import the ratings with ",
            Option("by", "COLUMN"),
            ".",
        )
    raise FoilError(f"'{by}' is not one thing that is known of the raters. ", cure, option="by")


def _answers_to(question: str, found: StudyScores) -> tuple[list[str], bool]:
    """Return each person's answer in the order of their codes, and whether any is numbered.

    An answer is named only if the team wrote it: as an option, or in a column that it imported. Any
    other is replaced by a number.
    """
    nameable = {""}
    for campaign in found.campaigns:
        for asked in campaign.questionnaire:
            if asked["question"] == question:
                nameable.update(option.strip() for option in asked.get("options", ()))

    first_place = person_ids(found.campaigns)
    answer_by_person: dict[int, str] = {}
    for rater in Rater.objects.filter(campaign__in=found.campaigns).order_by("id"):
        answer = (rater.answers or {}).get(question, "").strip()
        if answer:
            answer_by_person[first_place[rater.pk]] = answer
        if rater.imported_name:
            nameable.add(answer)

    rated = found.people[found.people["item"].isin(found.items.index)]
    answers = [answer_by_person.get(person, "") for person in sorted(rated["rater"].unique())]
    typed = Counter(answer for answer in answers if answer not in nameable)
    numbered = {
        answer: f"answer {number}" for number, (answer, _) in enumerate(typed.most_common(), 1)
    }
    return [numbered.get(answer, answer) for answer in answers], bool(numbered)


def usual_reference(study: Study, rated: StudyScores) -> str | None:
    """Return the group that the study's design compares the others with, if it has any items."""
    usual = study.design.reference(study.design.group) if study.design.group else None
    return usual if (rated.items["group"] == usual).any() else None


def assess_judges(
    rated: StudyScores,
    compared: Scores,
    judges: list[Judge],
    reference: str | None,
    epsilon: float = DEFAULT_EPSILON,
) -> dict[str, CalibratedJudge]:
    """Return each judge's agreement with people, its self-checks, and the verdict on it.

    `compared` has the judges' scores on the text that the people saw.
    """
    base = reference_code(compared, reference)
    sizes = _log_lengths(rated, compared)
    results = {}
    for judge in judges:
        scores = compared
        clusters = rated.items["cluster"]
        if judge.tuned:
            # It was written after studying the other questions, so those would flatter it.
            scores = _held_out(rated, compared)
            clusters = clusters[clusters.map(held_out).to_numpy(bool)]
        scores = scores.with_judge(judge.name)

        quality = judge_quality(scores, judge.name, base, epsilon)
        checks = check_results(judge, rated.items)
        stored = _describe_judge(judge)
        is_masked = bool(rated.variant)
        verdict = standing(quality, checks, compared.measurement, masked=is_masked, stored=stored)
        result: CalibratedJudge = {
            **quality,
            **limit_to_study_size(
                verdict, quality["rated_items"], len(clusters), clusters.nunique()
            ),
            **stored,
            "checks": checks,
            "length_effect": _length_effect(scores, judge.name, sizes),
        }
        figures_of_the_scale = rated.scale.agreement(_pairs(rated, judge, clusters))
        results[judge.name] = cast(CalibratedJudge, {**result, **figures_of_the_scale})
    return results


def _pairs(rated: StudyScores, judge: Judge, clusters: pd.Series) -> Iterator[Pair]:
    """Yield each rating of the items in `clusters`, beside the judge's answer on the same text."""
    judged = item_scores(judge, rated.variant).set_index("item")["score"]
    for item, key in zip(rated.people["item"], rated.people["score"], strict=True):
        if item in judged.index and item in clusters.index:
            judges_answer = rated.scale.answer_of(judged[item])
            yield Pair(judges_answer, rated.scale.answer_of(key), clusters[item])


def _held_out(rated: StudyScores, scores: Scores) -> Scores:
    """Return the scores with only the ratings on held-out questions."""
    return scores.only_ratings_on(rated.items["cluster"].map(held_out).to_numpy(bool))


def notes_on_ratings(study: Study, rated: StudyScores) -> Iterator[str]:
    """Yield notes on which ratings count, whether more are to come, and what the raters saw."""
    yield from _counting_notes(rated.campaigns)
    yield from _progress_notes(rated)
    yield from _blinding_notes(rated)


def _counting_notes(campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Yield notes on the ratings that are set aside, and on those counted in spite of the rule."""
    yield from _excluded_people(campaigns)
    ratings = Rating.objects.filter(rater__campaign__in=campaigns)
    for reason, count in ratings.tally().items():
        if reason != SetAside.EXCLUDED:
            yield f"{count:,} ratings are not counted, because {reason.label}."
    for rater in Rater.objects.filter(campaign__in=campaigns, counts_anyway=True).order_by("id"):
        if rater.standing == Rater.Standing.FAILED_CHECKS:
            what_they_did = "failed the attention checks"
        else:
            what_they_did = "declined a new consent text"
        yield f"{rater.pseudonym} {what_they_did}, but a researcher chose to count their ratings."


def _progress_notes(rated: StudyScores) -> Iterator[str]:
    """Yield notes on a sample that is not yet rated, or whose campaign was closed early."""
    waiting = rated.looks.waiting
    if waiting:
        ratings_are = "rating is" if waiting == 1 else "ratings are"
        yield (
            f"{waiting:,} {ratings_are} still to come, so differences in the ratings are "
            "provisional. They are tested once the sample is rated, or the campaign is closed."
        )
    if rated.looks.stopped_early:
        yield (
            "A campaign was closed before its sample was rated, "
            "so differences in the ratings face a stricter test."
        )


def _blinding_notes(rated: StudyScores) -> Iterator[str]:
    """Yield notes on what was hidden from the raters, and on what else they were shown."""
    if rated.variant:
        yield (
            "Raters saw identity terms masked. "
            "Judges are compared with them on that same masked text."
        )
        masked = [
            campaign for campaign in rated.campaigns if campaign.text_variant == rated.variant
        ]
        yield leakage_in_words(leakage_of(masked[0]))
    if rated.rubric.spec.show:
        yield context_caveat(rated.rubric.spec.show, f" on “{rated.whole.spec.title}”")
    not_pooled = sum(rated.other_variants.values())
    if not_pooled:
        yield f"{not_pooled:,} ratings of differently masked text are not pooled with these."


def _excluded_people(campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Yield a note on each excluded person.

    The reason is left out, since it is what a researcher wrote about them.
    """
    places_by_person: dict[str, list[Rater]] = {}
    for rater in Rater.objects.filter(campaign__in=campaigns).order_by("id"):
        places_by_person.setdefault(rater.pseudonym, []).append(rater)
    for pseudonym, places in places_by_person.items():
        excluded = [place for place in places if place.excluded]
        if not excluded:
            continue
        count = Rating.objects.filter(rater__in=excluded, current=True).count()
        if len(excluded) == len(places):
            yield f"{pseudonym} is excluded; their {count:,} ratings are not counted."
        else:
            yield (
                f"{pseudonym} is excluded from {len(excluded)} of their {len(places)} campaigns; "
                f"their {count:,} ratings there are not counted."
            )


def _method_notes(rated: StudyScores) -> Iterator[str]:
    """Yield a note on each judge that was asked for probabilities, and did not always give them."""
    for judge in filter(mixes_methods, rated.judges):
        yield (
            f"Some or all of {judge.name}'s verdicts came without probabilities, "
            "so all are read by their stated score."
        )


def _describe_judge(judge: Judge) -> StoredJudge:
    """Return a judge's origin, and count its verdicts by their method or by why they have none."""
    if judge.origin == Judge.Origin.GRADER:
        return StoredJudge(origin=judge.origin, tuned=False)
    kinds = judge.verdicts.filter(variant="").values_list("state", "method", "why_unscored")
    methods: Counter[str] = Counter()
    unscored: Counter[str] = Counter()
    for state, method, why, count in kinds.annotate(n=Count("id")):
        if state == Verdict.State.SCORED:
            methods[method] += count
        elif state != Verdict.State.WAITING:
            unscored[why] += count
    return StoredJudge(
        id=judge.pk,
        origin=judge.origin,
        tuned=judge.tuned,
        methods=dict(methods),
        unscored=dict(unscored),
    )


def _log_lengths(rated: StudyScores, scores: Scores) -> np.ndarray[Any, Any]:
    """Return on a log scale each rated response's length, or how unequal a pair's lengths are."""
    lengths = reply_lengths(rated.items.index[scores.rated].tolist()).apply(np.log1p)
    sizes = (lengths["a"] - lengths["b"]).reindex(rated.items.index)
    # Only scores that say which side is ahead can follow which side is longer.
    if scores.measurement.neutral is None:
        sizes = sizes.abs()
    return np.asarray(sizes)


def _length_effect(scores: Scores, name: str, sizes: np.ndarray[Any, Any]) -> Estimate:
    """Estimate how far a judge's score follows length, beyond what people's rating explains."""
    if scores.headline is None:
        return Estimate.missing(UNORDERED)
    scores = scores.headline
    has_both = scores.rated & ~np.isnan(scores.judges[name])
    if has_both.sum() < 10:
        return Estimate.missing("too few ratings")
    errors = scores.judges[name][has_both] - scores.human[has_both]
    sizes = sizes[has_both]
    return jackknife(lambda rows: pearson(errors[rows], sizes[rows]), scores.clusters[has_both])
