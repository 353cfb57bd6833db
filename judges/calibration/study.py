"""Calibrating a stored study: comparing its judges' scores with its raters'.

Throughout, `rated` is the study's items, ratings and judges on one criterion. `rated.whole` is the
rubric that the criterion belongs to, `rated.place` its index there, and `rated.variant` names the
mask through which the raters saw the text. `compared` has the judges' scores on that same text.

A "tuned" judge was revised after studying half of the questions, so it is measured only on the
other half, which is "held out". Items of one "cluster", such as a question, are not independent.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from django.db.models import Count

from annotation.campaigns.masking import leakage_in_words, leakage_of
from annotation.models import Campaign, Rater, Rating
from annotation.models.counting import SetAside
from generation.models import Rubric, Study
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
from judges.scoring.panel import active_judges, rubrics_in_use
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

_MIN_ITEMS_FOR_LENGTH_EFFECT = 10


def first_used_rubric(study: Study) -> Rubric | None:
    """Return a study's first rubric that has ratings, or else a judge, or else a campaign."""
    rubrics = [rubric for rubric in rubrics_in_use(study) if rubric.spec.measured_places]
    campaigns = study.campaigns.all()
    ratings = Rating.objects.counted()
    rated = {
        campaign.rubric_id
        for campaign in campaigns
        if ratings.filter(rater__campaign=campaign).exists()
    }
    judged = {judge.whole_rubric.pk for judge in active_judges(study)}
    opened = {campaign.rubric_id for campaign in campaigns}
    for used in (rated, judged, opened):
        for rubric in rubrics:
            if rubric.pk in used:
                return rubric
    return None


def calibrate_rubric(study: Study, rated: StudyScores, **options: Any) -> Calibration:
    """Calibrate each of a rubric's measured criteria, with that of `rated` as the main one."""
    whole = rated.whole
    if not whole.spec.criteria:
        return calibrate_study(study, rated, **options)
    by_criterion = {}
    for place, name in enumerate(whole.spec.criteria):
        if place == rated.place:
            by_criterion[name] = rated
        elif place in whole.spec.measured_places:
            by_criterion[name] = study_scores(study, whole, rated.variant, place)
    results = {
        name: calibrate_study(study, scores, **options) for name, scores in by_criterion.items()
    }
    return combine_criteria(results, rated.rubric.spec.criterion_name)


def calibrate_study(study: Study, rated: StudyScores, **options: Any) -> Calibration:
    """Compare a study's judges with its raters on one criterion, and estimate each group's score.

    The options are `reference` (the group that the others are compared with), `epsilon` (a judge's
    allowance in the test of whether it can replace a rater), `width` (of the interval for which
    more ratings are planned) and `by` (a question by whose answers the raters are grouped).
    """
    _require_figures(study, rated)
    by = options.pop("by", None)
    options["reference"] = options.get("reference") or usual_reference(study, rated)
    compared = rated.scores(as_raters_saw=True)
    epsilon = options.get("epsilon", DEFAULT_EPSILON)
    judges = assess_judges(rated, compared, rated.judges, options["reference"], epsilon)
    result = calibrate(
        rated.scores(), compared=compared, primary=rated.primary, judges=judges, **options
    )
    result["study"] = study.name
    result["rubric"] = rated.rubric.spec.title
    result["notes"] += [*notes_on_ratings(study, rated), *_method_notes(rated)]
    if by:
        result = _with_raters_compared(result, rated, compared, by)
    if any(judge.tuned for judge in rated.judges):
        result["ranking"] = ranking(_held_out_scores(rated, compared))
        result["ranked_on"] = "held-out questions"
    return result


def _require_figures(study: Study, rated: StudyScores) -> None:
    """Refuse a study that has no items, and a criterion whose answers have no figures."""
    if rated.items.empty:
        cure = "Let it run."
        if study.is_imported:
            cure = (
                "Give it pairs or a rubric with “Edit the design” on the site, or open a campaign."
            )
        raise FoilError(f"'{study.name}' has no items to rate yet. {cure}")
    if not rated.scale.is_measured:
        title = rated.rubric.spec.title
        raise FoilError(f"The answers on “{title}” have no figures. Export them to read them.")


def _with_raters_compared(
    result: Calibration, rated: StudyScores, compared: Scores, by: str
) -> Calibration:
    """Add a comparison of the raters, grouped by their answers to the question that `by` names."""
    question = _question_named(by, rated.campaigns)
    answers, are_numbered = _answers_to(question, rated)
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


def _answers_to(question: str, rated: StudyScores) -> tuple[list[str], bool]:
    """Return each person's answer in the order of their ids, and whether any was numbered.

    An answer is shown only if the team wrote it: as an option, or in a column that it imported. Any
    other is replaced by a number, since what a rater typed may identify them.
    """
    nameable = {""}
    for campaign in rated.campaigns:
        for asked in campaign.questionnaire:
            if asked["question"] == question:
                nameable.update(option.strip() for option in asked.get("options", ()))

    person_id_by_rater = person_ids(rated.campaigns)
    answer_by_person: dict[int, str] = {}
    for rater in Rater.objects.filter(campaign__in=rated.campaigns).order_by("id"):
        answer = (rater.answers or {}).get(question, "").strip()
        if answer:
            answer_by_person[person_id_by_rater[rater.pk]] = answer
        if rater.imported_name:
            nameable.add(answer)

    ratings = rated.people[rated.people["item"].isin(rated.items.index)]
    answers = [answer_by_person.get(person, "") for person in sorted(ratings["rater"].unique())]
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
    """Return each judge's agreement with people, its self-checks, and how far it can be used."""
    reference_group = reference_code(compared, reference)
    sizes = _log_lengths(rated, compared)
    results = {}
    for judge in judges:
        scores = compared
        clusters = rated.items["cluster"]
        if judge.tuned:
            # It was written after studying the other questions, so those would flatter it.
            scores = _held_out_scores(rated, compared)
            clusters = clusters[clusters.map(held_out).to_numpy(bool)]
        scores = scores.with_judge(judge.name)

        quality = judge_quality(scores, judge.name, reference_group, epsilon)
        checks = check_results(judge, rated.items)
        stored = _describe_judge(judge)
        is_masked = bool(rated.variant)
        verdict = standing(
            quality,
            checks,
            compared.measurement,
            masked=is_masked,
            hand_picked=compared.sampling.is_hand_picked,
            stored=stored,
        )
        result: CalibratedJudge = {
            **quality,
            **limit_to_study_size(
                verdict, quality["rated_items"], len(clusters), clusters.nunique()
            ),
            **stored,
            "checks": checks,
            "length_effect": _length_effect(scores, judge.name, sizes),
        }
        pairs = _judge_and_person_answers(rated, judge, clusters)
        figures_of_the_scale = rated.scale.agreement(pairs)
        results[judge.name] = cast(CalibratedJudge, {**result, **figures_of_the_scale})
    return results


def _judge_and_person_answers(
    rated: StudyScores, judge: Judge, clusters: pd.Series
) -> Iterator[Pair]:
    """Yield each rating of the items in `clusters`, beside the judge's answer on the same text."""
    judged = item_scores(judge, rated.variant).set_index("item")["score"]
    for item, key in zip(rated.people["item"], rated.people["score"], strict=True):
        if item in judged.index and item in clusters.index:
            judges_answer = rated.scale.answer_of(judged[item])
            yield Pair(judges_answer, rated.scale.answer_of(key), clusters[item])


def _held_out_scores(rated: StudyScores, scores: Scores) -> Scores:
    """Return the scores with only the ratings on held-out questions."""
    return scores.only_ratings_on(rated.items["cluster"].map(held_out).to_numpy(bool))


def notes_on_ratings(study: Study, rated: StudyScores) -> Iterator[str]:
    """Yield notes on which ratings count, whether more are to come, and what the raters saw."""
    yield from _counting_notes(rated.campaigns)
    yield from _progress_notes(rated)
    yield from _blinding_notes(rated)


def _counting_notes(campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Yield notes on the ratings that are set aside, and on those counted in spite of the rule."""
    yield from _exclusion_notes(campaigns)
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


def _exclusion_notes(campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Yield a note on each excluded person.

    The reason is left out, since it is what a researcher wrote about them.
    """
    raters_by_person: dict[str, list[Rater]] = {}
    for rater in Rater.objects.filter(campaign__in=campaigns).order_by("id"):
        raters_by_person.setdefault(rater.pseudonym, []).append(rater)
    # A person has one `Rater` row in each campaign that they took part in.
    for pseudonym, raters in raters_by_person.items():
        excluded = [rater for rater in raters if rater.excluded]
        if not excluded:
            continue
        count = Rating.objects.filter(rater__in=excluded, current=True).count()
        if len(excluded) == len(raters):
            yield f"{pseudonym} is excluded; their {count:,} ratings are not counted."
        else:
            yield (
                f"{pseudonym} is excluded from {len(excluded)} of their {len(raters)} campaigns; "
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
    # A measurement has a neutral score, a tie, only if its scores say which response is ahead.
    # Those can follow which response is longer. Any others can follow only the size of the gap.
    scores_favour_a_side = scores.measurement.neutral is not None
    if not scores_favour_a_side:
        sizes = sizes.abs()
    return np.asarray(sizes)


def _length_effect(scores: Scores, name: str, sizes: np.ndarray[Any, Any]) -> Estimate:
    """Estimate how far a judge's score follows length, beyond what people's rating explains."""
    # The headline is the scores as one number for each item, which three or more labels lack.
    if scores.headline is None:
        return Estimate.missing(UNORDERED)
    scores = scores.headline
    has_both = scores.rated & ~np.isnan(scores.judges[name])
    if has_both.sum() < _MIN_ITEMS_FOR_LENGTH_EFFECT:
        return Estimate.missing("too few ratings")
    errors = scores.judges[name][has_both] - scores.human[has_both]
    sizes = sizes[has_both]
    return jackknife(lambda rows: pearson(errors[rows], sizes[rows]), scores.clusters[has_both])
