"""A stored study's calibration, which adds what only Foil's own judges and campaigns can tell."""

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
from judges.calibration.analysis import calibrate, reference_code, together, with_rater_groups
from judges.calibration.results import CalibratedJudge, Calibration, StoredJudge
from judges.calibration.revising import held_out
from judges.calibration.standing import standing, within_the_study
from judges.checks.results import check_results
from judges.defaults import DEFAULT_EPSILON
from judges.models import Judge
from judges.scoring.frames import (
    StudyScores,
    first_places,
    item_scores,
    mixes_methods,
    reply_lengths,
    study_scores,
)
from persona_core.advice import Advice, Option
from persona_core.errors import FoilError
from persona_measures.rubrics.spec import not_blind
from persona_measures.scales import Pair
from persona_stats.agreement import pearson
from persona_stats.estimate import Estimate
from persona_stats.jackknife import jackknife
from persona_stats.judge_quality import judge_quality, ranking
from persona_stats.people import UNORDERED
from persona_stats.rater_groups import compare_raters
from persona_stats.scores import Scores


def calibrate_rubric(study: Study, found: StudyScores, **options: Any) -> Calibration:
    """Every criterion of its rubric, with its own at the top."""
    if not found.whole.spec.criteria:
        return calibrate_study(study, found, **options)
    every = {
        name: found
        if place == found.place
        else study_scores(study, found.whole, found.variant, place)
        for place, name in enumerate(found.whole.spec.criteria)
        if place == found.place or place in found.whole.spec.measured_places
    }
    results = {name: calibrate_study(study, own, **options) for name, own in every.items()}
    return together(results, found.rubric.spec.criterion_name)


def calibrate_study(study: Study, found: StudyScores, **options: Any) -> Calibration:
    """The option `by` is a question of the questionnaire, by whose answers the raters are compared."""
    if found.items.empty:
        cure = (
            "Give it pairs or a rubric with “Edit the design” on the site, or open a campaign."
            if study.is_imported
            else "Let it run."
        )
        raise FoilError(f"'{study.name}' has no items to rate yet. {cure}")
    if not found.scale.is_measured:
        title = found.rubric.spec.title
        raise FoilError(f"The answers on “{title}” have no figures. Export them to read them.")
    by = options.pop("by", None)
    options["reference"] = options.get("reference") or usual_reference(study, found)
    compared = found.scores(as_raters_saw=True)
    epsilon = options.get("epsilon", DEFAULT_EPSILON)
    judges = assessed(found, compared, found.judges, options["reference"], epsilon)
    plain = calibrate(
        found.scores(), compared=compared, primary=found.primary, judges=judges, **options
    )
    notes = [*plain["notes"], *exclusion_notes(study, found), *_method_notes(found)]
    result: Calibration = {
        **plain,
        "study": study.name,
        "rubric": found.rubric.spec.title,
        "notes": notes,
    }
    if by:
        question = _question_named(by, found.campaigns)
        answers, are_numbered = _answers_to(question, found)
        result = with_rater_groups(result, compare_raters(compared, question, answers))
        if are_numbered:
            result["notes"].append(
                f"Raters answered “{question}” in their own words, so their answers are numbered, the commonest "
                "first. Give a question options to have its groups named."
            )
    if any(judge.tuned for judge in found.judges):
        return {
            **result,
            "ranking": ranking(_held_out(found, compared)),
            "ranked_on": "held-out questions",
        }
    return result


def asked_of_raters(campaigns: Sequence[Campaign]) -> list[str]:
    answers = (
        Rater.objects.filter(campaign__in=campaigns)
        .exclude(answers=None)
        .values_list("answers", flat=True)
    )
    return sorted({question for own in answers for question in own or ()})


def _question_named(by: str, campaigns: Sequence[Campaign]) -> str:
    """Return in full the one question that `by` is, or is a part of."""
    asked = asked_of_raters(campaigns)
    fitting = [each for each in asked if each == by] or [
        each for each in asked if by.casefold() in each.casefold()
    ]
    if len(fitting) != 1:
        cure = (
            f"Choose one of: {'; '.join(fitting or asked)}"
            if asked
            else Advice(
                "Ask it in the campaign's questionnaire, or import the ratings with ",
                Option("by", "COLUMN"),
                ".",
            )
        )
        raise FoilError(f"'{by}' is not one thing that is known of the raters. ", cure, option="by")
    return fitting[0]


def _answers_to(question: str, found: StudyScores) -> tuple[list[str], bool]:
    """Return each person's answer in the order of their codes, and whether any was replaced by a number.

    An answer is named only if the team wrote it: as an option, or in a column that it imported.
    """
    nameable = {""}
    for campaign in found.campaigns:
        for asked in campaign.questionnaire:
            if asked["question"] == question:
                nameable.update(option.strip() for option in asked.get("options", ()))

    first_place = first_places(found.campaigns)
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
    usual = study.design.reference(study.design.group) if study.design.group else None
    return usual if (rated.items["group"] == usual).any() else None


def assessed(
    rated: StudyScores,
    compared: Scores,
    judges: list[Judge],
    reference: str | None,
    epsilon: float = DEFAULT_EPSILON,
) -> dict[str, CalibratedJudge]:
    """`compared` has the judges' scores on the text that the people saw."""
    base, sizes, results = reference_code(compared, reference), _sizes(rated, compared), {}
    for judge in judges:
        scores = (_held_out(rated, compared) if judge.tuned else compared).with_judge(judge.name)
        quality, checks = (
            judge_quality(scores, judge.name, base, epsilon),
            check_results(judge, rated.items),
        )
        stored, clusters = _described(judge), rated.items["cluster"]
        clusters = clusters[clusters.map(held_out).to_numpy(bool)] if judge.tuned else clusters
        verdict = standing(
            quality,
            checks,
            compared.measurement,
            masked=bool(rated.variant),
            stored=stored,
        )
        result: CalibratedJudge = {
            **quality,
            **within_the_study(verdict, quality["rated_items"], len(clusters), clusters.nunique()),
            **stored,
            "checks": checks,
            "length_effect": _length_effect(scores, judge.name, sizes),
        }
        further = rated.scale.agreement(_pairs(rated, judge, clusters))
        results[judge.name] = cast(CalibratedJudge, {**result, **further})
    return results


def _pairs(rated: StudyScores, judge: Judge, clusters: pd.Series) -> Iterator[Pair]:
    """Yield each rating of the items in `clusters`, beside the judge's answer on the same text."""
    judged = item_scores(judge, rated.variant).set_index("item")["score"]
    for item, key in zip(rated.people["item"], rated.people["score"], strict=True):
        if item in judged.index and item in clusters.index:
            judges_answer = rated.scale.answer_of(judged[item])
            yield Pair(judges_answer, rated.scale.answer_of(key), clusters[item])


def _held_out(rated: StudyScores, scores: Scores) -> Scores:
    return scores.only_ratings_on(rated.items["cluster"].map(held_out).to_numpy(bool))


def exclusion_notes(study: Study, rated: StudyScores) -> Iterator[str]:
    ratings = Rating.objects.filter(rater__campaign__in=rated.campaigns)
    raters = Rater.objects.filter(campaign__in=rated.campaigns).order_by("id")
    yield from _excluded_people(rated.campaigns)
    for reason, count in ratings.tally().items():
        if reason != SetAside.EXCLUDED:
            yield f"{count:,} ratings are not counted, because {reason.label}."
    for rater in raters.filter(counts_anyway=True):
        since = (
            "failed the attention checks"
            if rater.standing == Rater.Standing.FAILED_CHECKS
            else "declined a new consent text"
        )
        yield f"{rater.pseudonym} {since}, but a researcher chose to count their ratings."
    if waiting := rated.looks.waiting:
        yield (
            f"{waiting:,} {'rating is' if waiting == 1 else 'ratings are'} still to come, so differences in the "
            "ratings "
            "are provisional. They are tested "
            "once the sample is rated, or the campaign is closed."
        )
    if rated.looks.stopped_early:
        yield "A campaign was closed before its sample was rated, so differences in the ratings face a stricter test."
    if rated.variant:
        yield "Raters saw identity terms masked. Judges are compared with them on that same masked text."
        yield leakage_in_words(
            leakage_of(next(each for each in rated.campaigns if each.text_variant == rated.variant))
        )
    if shown := rated.rubric.spec.show:
        yield not_blind(shown, f" on “{rated.whole.spec.title}”")
    if others := sum(rated.other_variants.values()):
        yield f"{others:,} ratings of differently masked text are not pooled with these."


def _excluded_people(campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Name each excluded person once. The reason is left out, since it is a researcher's own words about them."""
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
    for judge in filter(mixes_methods, rated.judges):
        yield (
            f"Some or all of {judge.name}'s verdicts came without probabilities, so all are read by their stated score."
        )


def _described(judge: Judge) -> StoredJudge:
    if judge.origin == Judge.Origin.GRADER:
        return StoredJudge(origin=judge.origin, tuned=False)
    counts = (
        judge.verdicts.filter(variant="")
        .values_list("state", "method", "why_unscored")
        .annotate(n=Count("id"))
    )
    tally: dict[str, dict[str, int]] = {"methods": {}, "unscored": {}}
    for state, method, why, count in counts:
        if state != "waiting":
            part, name = (
                (tally["methods"], method) if state == "scored" else (tally["unscored"], why)
            )
            part[name] = part.get(name, 0) + count
    return StoredJudge(
        id=judge.pk,
        origin=judge.origin,
        tuned=judge.tuned,
        methods=tally["methods"],
        unscored=tally["unscored"],
    )


def _sizes(scored: StudyScores, scores: Scores) -> np.ndarray[Any, Any]:
    """For rated items, on a log scale: a response's length, or how unequal a pair's are.

    Scores that say which side is ahead keep the sign.
    """
    lengths = reply_lengths(scored.items.index[scores.rated].tolist()).apply(np.log1p)
    sizes = (lengths["a"] - lengths["b"]).reindex(scored.items.index)
    sizes = sizes.abs() if scores.measurement.neutral is None else sizes
    return np.asarray(sizes)


def _length_effect(scores: Scores, name: str, sizes: np.ndarray[Any, Any]) -> Estimate:
    """Whether the judge's score follows length beyond what the people's rating accounts for."""
    if scores.headline is None:
        return Estimate.missing(UNORDERED)
    scores = scores.headline
    both = scores.rated & ~np.isnan(scores.judges[name])
    if both.sum() < 10:
        return Estimate.missing("too few ratings")
    judge, human, size = scores.judges[name][both], scores.human[both], sizes[both]
    return jackknife(lambda rows: pearson((judge - human)[rows], size[rows]), scores.clusters[both])
