"""Loading a study's verdicts and ratings as data frames, without the responses' text.

A "part" is a rubric with one criterion alone, the "whole" is the rubric that it comes from, and the
criterion's "place" is its index there. A "variant" names a form of an item's text: "" as it is, or
else masked or altered. A "tuned" judge was revised after studying people's ratings. Items of one
"cluster", usually those on one question, are not independent.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Length

from annotation.campaigns.looks import Looks, looks_at
from annotation.campaigns.ratings_import import stated_chances
from annotation.campaigns.scores import scores_on
from annotation.models import Campaign, Rater, Rating, Sampled, Turn, counting
from generation.importing.options import SIDE
from generation.models import Item, Rubric, Study, Trial
from judges.defaults import GRADER
from judges.models import Judge, Verdict
from judges.scoring.audit import audits_the_grader, grades_as_scores
from judges.scoring.panel import active_judges, rubrics_in_use
from judges.scoring.sampled_levels import in_sampled_levels
from persona_core.database import chunks
from persona_core.errors import FoilError, suggest
from persona_core.frames import frame_of
from persona_core.keys import content_key
from persona_core.text.conversations import as_shown, persona_words
from persona_core.text.copies import first_copies
from persona_measures.scales import Scale
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Mask
from persona_stats.hand_picking import checked_for_hand_picking
from persona_stats.scores import Sampling, Scores

_SCORE_COLUMNS = ["item", "rater", "score"]
_MAX_FIXED_PROMPTS = 1000
_IDS_PER_QUERY = 900


@dataclass(frozen=True)
class StudyScores:
    """A study's items, ratings and judges on one criterion.

    `rubric` has that criterion alone, and `whole` has all of the rubric's criteria.
    """

    rubric: Rubric
    # By item id: key, condition, cluster (the question's key), group, probability, drawable, drawn
    # and skipped.
    items: pd.DataFrame
    # The primary judge comes first.
    judges: list[Judge]
    # A row for each rating that counts, with its item, rater and score.
    people: pd.DataFrame
    # How the people saw the text: "" as it is, or a campaign's masking.
    variant: str
    # The numbers of ratings on the other forms of the text, which are not pooled with these.
    other_variants: dict[str, int]
    # How often the ratings could have been looked at, which makes the tests stricter.
    looks: Looks
    whole: Rubric
    campaigns: list[Campaign]

    @property
    def place(self) -> int:
        """The criterion's place among those of the whole rubric."""
        return _place_in(self.whole, self.rubric)

    @property
    def scale(self) -> Scale:
        """The criterion's scale."""
        return self.rubric.spec.scale

    @property
    def primary(self) -> str | None:
        """The name of the judge whose scores the estimates use, if there is any judge."""
        return self.judges[0].name if self.judges else None

    def conditions_of_ratings(self) -> "pd.Series[int]":
        """Return the item's condition for each rating on the whole rubric, counted or not."""
        ratings = Rating.objects.filter(rater__campaign__in=self.campaigns, current=True)
        conditions = frame_of(ratings, item="item_id")["item"].map(self.items["condition"])
        return conditions.dropna().astype(int)

    def predicting_judges(self) -> list[Judge]:
        """Return the judges from whose scores the ratings are predicted. One may be retired.

        A judge that was tuned on rated items would seem to predict them, so untuned judges predict
        in its place.
        """
        untuned = [judge for judge in self.judges if not judge.tuned]
        if untuned or not self.judges:
            return untuned
        return _newest_untuned_version(self.judges[0])

    def by_item(self) -> pd.DataFrame:
        """Return each rated item's ratings summed up (`people`), and their number (`raters`)."""
        ratings = self.people.groupby("item")
        table = ratings.agg(raters=("score", "count"))
        people = self.scale.combine(self.people["score"], ratings.ngroup().to_numpy(), len(table))
        table.insert(0, "people", people)
        return table

    def scores(self, *, as_raters_saw: bool = False) -> Scores:
        """Arrange the ratings and the judges' scores for the statistics.

        Estimates use the judges' scores on the plain text, which every item has. `as_raters_saw`
        is for comparing judges with people, and takes their scores on the text that people saw.
        """
        if as_raters_saw:
            return self.with_verdicts(_scores_of_all(self.judges, self.variant))
        judges = [judge for judge in self.judges if not judge.tuned or judge.name == self.primary]
        verdicts = _scores_of_all(judges, "")
        if not judges or not judges[0].tuned:
            return self.with_verdicts(verdicts)
        predictors = []
        for judge in self.predicting_judges():
            by_item = item_scores(judge).set_index("item")["score"]
            predictors.append(by_item.reindex(self.items.index))
        return self.with_verdicts(verdicts, predictors)

    def with_verdicts(
        self, verdicts: pd.DataFrame, predictors: list[pd.Series] | None = None
    ) -> Scores:
        """Arrange the ratings and these verdicts for the statistics, with answers as numbers.

        `predictors` are scores by item, from which to predict the ratings in place of the verdicts.
        """
        measurement, (rated, judged, *predicted) = self.scale.encode(
            self.people["score"], verdicts["score"], *(predictors or ())
        )
        scores = Scores.from_frames(
            self.items, self.people.assign(score=rated), verdicts.assign(score=judged), measurement
        )
        sampling = Sampling(
            drawable=self.items["drawable"].to_numpy(bool),
            drawn=self.items["drawn"].to_numpy(bool),
            skipped=self.items["skipped"].to_numpy(bool),
            alpha_share=self.looks.alpha_share,
            provisional=self.looks.waiting > 0,
            # The rubric's criteria share one error rate.
            family_share=1 / max(len(self.whole.spec.measured_places), 1),
            turns=self.rubric.spec.unit == "turn",
        )
        scores = replace(
            scores, sampling=sampling, predictors=None if predictors is None else predicted
        )
        if self.items["probability"][scores.sampled].notna().all() or scores.rated.all():
            return scores
        return checked_for_hand_picking(scores, self._chosen_from(scores))

    def _chosen_from(self, scores: Scores) -> Mask:
        """Mark the items from which the rated ones were chosen."""
        study = self.campaigns[0].study
        levels = dict(study.conditions.values_list("id", "levels"))
        conditions = self.items["condition"]
        return in_sampled_levels(conditions, scores.rated, levels, study.design.factors)


def _scores_of_all(judges: list[Judge], variant: str) -> pd.DataFrame:
    """Return the scores of several judges on one form of the text, in one frame."""
    if not judges:
        return pd.DataFrame(columns=_SCORE_COLUMNS)
    return pd.concat([item_scores(judge, variant) for judge in judges])


def _newest_untuned_version(judge: Judge) -> list[Judge]:
    """Return the newest untuned judge with the same model and rubric, in a list of one or none."""
    untuned = judge.study.judges.filter(rubric=judge.rubric, tuned=False).exclude(definition=None)
    same_model = [other for other in untuned.order_by("id") if other.spec.model == judge.spec.model]
    return same_model[-1:]


def _place_in(whole: Rubric, part: Rubric) -> int:
    """Return the place of a part's criterion among those of the whole rubric."""
    return list(whole.spec.by_name).index(part.spec.criterion_name)


# Finding a criterion by its name


class _Criterion(NamedTuple):
    """One criterion of a rubric in use: the rubric, the place in it, and the criterion alone."""

    whole: Rubric
    place: int
    part: Rubric

    @property
    def names(self) -> tuple[str, str]:
        """Its name alone, and after that of its rubric."""
        spec = self.part.spec
        return spec.criterion_name, f"{spec.name}.{spec.criterion_name}"


def rubric_named(study: Study, name: str | None) -> Rubric:
    """Return the rubric in use that has this name or a criterion of it, or else the main one."""
    rubric, _ = criterion_named(study, name)
    return rubric


def criterion_named(
    study: Study, name: str | None, criterion: str | None = None
) -> tuple[Rubric, int]:
    """Return a rubric in use, and a criterion's place in it. `name` may be that of either."""
    candidates = _criteria_matching(study, name)
    for candidate in candidates:
        if criterion is None or criterion in candidate.names:
            return candidate.whole, candidate.place
    known = (candidate.part.spec.criterion_name for candidate in candidates)
    raise FoilError(
        f"There is no criterion '{criterion}'. {suggest(criterion or '', known)}",
        option="criterion",
    )


def _criteria_matching(study: Study, name: str | None) -> list[_Criterion]:
    """Return the criteria of the rubric of this name or key, or else those that have the name."""
    rubrics = rubrics_in_use(study)
    if not rubrics:
        where = "with “Edit the design” on the site" if study.is_imported else "in its study file"
        raise FoilError(
            f"'{study.name}' has nothing to rate: it has no pairs, and no campaign or judge for "
            f"single responses. Give it pairs or a rubric {where}, or open a campaign."
        )
    criteria = []
    for whole in rubrics:
        criteria += [_Criterion(whole, place, part) for place, part in enumerate(whole.parts)]
    # Unless a criterion is named, the first one that has figures is meant.
    criteria.sort(key=lambda criterion: not criterion.part.spec.scale.is_measured)

    by_rubric = [
        criterion
        for criterion in criteria
        if name in (None, criterion.whole.spec.name, criterion.whole.key)
    ]
    matching = by_rubric or [
        criterion for criterion in criteria if name in (criterion.part.key, *criterion.names)
    ]
    if not matching:
        cure = suggest(name or "", (rubric.spec.name for rubric in rubrics))
        raise FoilError(f"'{study.name}' does not use the rubric '{name}'. {cure}", option="rubric")
    return matching


# Items and ratings


def every_criterion(study: Study) -> Iterator[StudyScores]:
    """Yield the scores on each criterion that has figures, for every rubric in use."""
    for rubric in rubrics_in_use(study):
        for place in rubric.spec.measured_places:
            yield study_scores(study, rubric, place=place)


def scores_of_judge(study: Study, judge: Judge) -> StudyScores:
    """Return the scores on the criterion that a judge answers."""
    place = _place_in(judge.whole_rubric, judge.rubric)
    return study_scores(study, judge.whole_rubric, place=place)


def study_scores(
    study: Study, rubric: Rubric, variant: str | None = None, place: int = 0
) -> StudyScores:
    """Load the items, ratings and judges for the criterion at `place` in a rubric.

    The ratings are those on one `variant` of the text: by default, the one that has the most.
    """
    part = rubric.parts[place]
    campaigns = list(study.campaigns.filter(rubric=rubric))
    people = _scores_of_people(Rating.objects.counted(), campaigns, rubric, place)
    commonest_first = people["variant"].value_counts()
    counts = {str(name): int(count) for name, count in commonest_first.items()}
    if variant is None:
        variant = next(iter(counts), "")
    people = people[people["variant"] == variant]
    pooled = [campaign for campaign in campaigns if campaign.text_variant == variant]
    items = _items_with_sampling(study, rubric, people, pooled)

    judges = [judge for judge in active_judges(study) if judge.rubric.key == part.key]
    if audits_the_grader(rubric):
        judges.insert(0, Judge(study=study, name=GRADER, origin=Judge.Origin.GRADER, rubric=rubric))
    return StudyScores(
        rubric=part,
        items=items,
        judges=judges,
        people=people,
        variant=variant,
        other_variants={name: count for name, count in counts.items() if name != variant},
        looks=looks_at(pooled),
        whole=rubric,
        campaigns=campaigns,
    )


def with_excluded_raters(rated: StudyScores) -> StudyScores | None:
    """Return the same scores with the ratings of excluded raters, or None if there are none."""
    if not Rater.objects.filter(campaign__in=rated.campaigns, excluded=True).exists():
        return None
    # An excluded rater's seats were given up, so that alone does not set their ratings aside.
    of_excluded = Q(rater__excluded=True) & ~counting.any_of(
        counting.reasons(), but=(counting.SetAside.EXCLUDED, counting.SetAside.FULL)
    )
    ratings = Rating.objects.filter(Q(id__in=Rating.objects.counted().values("id")) | of_excluded)
    people = _scores_of_people(ratings, rated.campaigns, rated.whole, rated.place)
    people = people[people["variant"] == rated.variant]
    return replace(rated, people=people) if len(people) > len(rated.people) else None


def sampled_items(study: Study, rubric: Rubric, variant: str) -> pd.DataFrame:
    """Return the `items` of `study_scores` alone, without holding every rating in memory."""
    campaigns = study.campaigns.filter(rubric=rubric)
    pooled = [campaign for campaign in campaigns if campaign.text_variant == variant]
    ratings = Rating.objects.counted().filter(rater__campaign__in=pooled)
    first_criterion = 0
    rated = scores_on(ratings.distinct(), rubric.spec, first_criterion, item="item_id")
    return _items_with_sampling(study, rubric, rated, pooled)


def _items_with_sampling(
    study: Study, rubric: Rubric, people: pd.DataFrame, campaigns: list[Campaign]
) -> pd.DataFrame:
    """Return the items that can be rated, with their groups and how the campaigns sampled them."""
    items = _items_by_group(study, rubric.spec.unit)
    _add_sampling(items, people, campaigns)
    if audits_the_grader(rubric):
        items["group"] = _audited_levels(study, items)
    return items


def _items_by_group(study: Study, unit: str) -> pd.DataFrame:
    """Return the items that can be rated, each with its group, in the study's order of groups."""
    items = clustered_items(study, unit)
    items["group"] = items["condition"].map(study.group_by_condition())
    groups_in_order = study.design.factors.get(study.design.group or "", ())
    positions = {group: position for position, group in enumerate(groups_in_order)}
    return items.sort_values("group", key=lambda groups: groups.map(positions), kind="stable")


def _scores_of_people(
    ratings: QuerySet[Rating], campaigns: list[Campaign], rubric: Rubric, place: int
) -> pd.DataFrame:
    """Return some ratings, each with the form of its text and one id for each person."""
    ratings = ratings.filter(rater__campaign__in=campaigns).order_by("id")
    people = scores_on(
        ratings, rubric.spec, place, item="item_id", rater="rater_id", of="rater__campaign"
    )
    variants = {campaign.pk: campaign.text_variant for campaign in campaigns}
    # The column `of` has the id of each rating's campaign.
    people["variant"] = people["of"].map(variants)
    people["rater"] = people["rater"].map(person_ids(campaigns))
    return people


def person_ids(campaigns: list[Campaign]) -> dict[int, int]:
    """Map each rater's id to an id for the person: their lowest in these campaigns.

    A person has a `Rater` row in each campaign that they took part in.
    """
    first_by_person: dict[str | int, int] = {}
    raters = Rater.objects.filter(campaign__in=campaigns).order_by("id").values_list("id", "person")
    return {pk: first_by_person.setdefault(person or pk, pk) for pk, person in raters}


def _audited_levels(study: Study, items: pd.DataFrame) -> pd.Series:
    """Return each item's level of the factor across which the grader's errors are compared."""
    factor = study.design.audited_factor
    conditions = study.conditions.values_list("id", "levels")
    return items["condition"].map({pk: levels.get(factor) for pk, levels in conditions})


def clustered_items(study: Study, unit: str) -> pd.DataFrame:
    """Return the items that can be rated. Those of one `cluster` are not independent."""
    ratable = Item.objects.ratable(study, unit).order_by("id")
    columns = {"key": "key", "condition": "first__condition_id", "cluster": "first__question__key"}
    items = frame_of(ratable, item="id", **columns).set_index("item")
    if has_fixed_prompts(study):
        items["cluster"] = _clusters_by_repeat(ratable)
        return items
    cluster_by_question = study.clusters()
    if cluster_by_question:
        items["cluster"] = items["cluster"].map(cluster_by_question)
    return items


def has_fixed_prompts(study: Study) -> bool:
    """Tell whether a study has only open questions, too few to stand for questions in general.

    An open question has no right answer. What is found is then about those prompts alone.
    """
    questions = study.questions.exclude(position=None)
    answers = list(questions.values_list("answer", flat=True)[:_MAX_FIXED_PROMPTS])
    if any(answers) or len(answers) == _MAX_FIXED_PROMPTS:
        return False
    # Its pairs were imported ready-made.
    if study.design.pairs and study.design.pairs.vary == SIDE:
        return False
    if len(answers) < MIN_RATED_QUESTIONS:
        return True
    if not study.is_imported:
        return False
    # In an imported study, each condition may have different prompts.
    asked = study.trials.values("condition").annotate(count=Count("question", distinct=True))
    return not asked.filter(count__gte=MIN_RATED_QUESTIONS).exists()


def _clusters_by_repeat(items: QuerySet[Item]) -> pd.Series:
    """Return each item's cluster in a study whose prompts are fixed.

    Each repeat of a prompt is a cluster. An item whose replies are copies of those of an earlier
    repeat, or nearly, joins that repeat's cluster.
    """
    trials = frame_of(
        items,
        item="id",
        first="first_id",
        second="second_id",
        question="first__question__key",
        condition="first__condition_id",
        repeat="first__repeat",
    ).set_index("item")
    for side in ("first", "second"):
        trials[side] = trials[side].map(_first_tries(items.values(side))).fillna(0)
    same_replies = trials.groupby(["question", "condition", "first", "second"])
    first_tries = same_replies["repeat"].transform("min")
    tries = zip(trials["question"], first_tries, strict=True)
    keys = [content_key("sample", [question, int(repeat)]) for question, repeat in tries]
    return pd.Series(keys, trials.index, object)


def _first_tries(trial_ids: QuerySet[Any]) -> dict[int, int]:
    """Map each of some trials to the repeat of the first one whose reply it is a copy of."""
    trials = Trial.objects.filter(id__in=trial_ids).order_by("condition", "question", "repeat")
    rows = trials.values_list("condition", "question", "id", "repeat", "call__text", "turns")
    first_tries = {}
    for _, alike in groupby(rows.iterator(), key=lambda row: row[:2]):
        _, _, ids, repeats, texts, turns = zip(*alike, strict=True)
        replies = [persona_words(as_shown(*reply)) for reply in zip(texts, turns, strict=True)]
        for trial, first in zip(ids, first_copies(replies), strict=True):
            first_tries[trial] = repeats[first]
    return first_tries


def reply_lengths(items: list[int]) -> pd.DataFrame:
    """Return the characters in each item's responses: `a`, and `b`, which is 0 without a second."""
    id_chunks = list(chunks(items, _IDS_PER_QUERY))
    sized = Item.objects.annotate(a=Length("first__call__text"), b=Length("second__call__text"))
    # With no items, one empty query still gives the columns.
    frames = [
        frame_of(sized.filter(id__in=ids), item="id", a="a", b="b") for ids in id_chunks or [[]]
    ]
    lengths = pd.concat(frames).set_index("item").astype(float).fillna(0).reindex(items)

    # Of a conversation, only what the persona said is counted.
    has_turns = Q(first__turns__isnull=False) | Q(second__turns__isnull=False)
    conversations = Item.objects.filter(has_turns).with_texts()
    for ids in id_chunks:
        for item in conversations.filter(id__in=ids):
            sizes = [len(persona_words(response)) for response in item.responses]
            lengths.loc[item.pk] = sizes if len(sizes) == 2 else [*sizes, 0]
    return lengths


def _add_sampling(items: pd.DataFrame, people: pd.DataFrame, campaigns: list[Campaign]) -> None:
    """Add to `items` the columns that say how each was sampled.

    `probability` is its chance of being drawn for rating, and `drawable` whether it had any.
    `drawn` says that its ratings may be used as a random sample's. `skipped` says that a rater
    skipped it, and nobody rated it.
    """
    stated = stated_chances(campaigns)
    run_here = [campaign for campaign in campaigns if not campaign.imported]
    sampled = frame_of(Sampled.objects.filter(campaign__in=run_here), item="item_id")
    drawn_elsewhere = [item for item, chance in stated.items() if chance]
    is_drawn = items.index.isin([*sampled["item"], *drawn_elsewhere])
    is_rated = items.index.isin(people["item"])
    items["probability"] = _chances(items, campaigns)

    # Until a random sample is large enough to use, other ratings are all that there is to go by.
    items["drawable"] = True
    items["drawn"] = True
    is_large_enough = items["cluster"][is_drawn & is_rated].nunique() >= MIN_RATED_QUESTIONS
    has_every_rating = is_rated.any() and is_drawn[is_rated].all()
    if is_large_enough or has_every_rating:
        items["drawn"] = is_drawn
        if drawn_elsewhere:
            without_a_chance = [item for item, chance in stated.items() if not chance]
            items["drawable"] = ~items.index.isin(without_a_chance)
        else:
            items["drawable"] = items["probability"].notna()

    skips = Turn.objects.filter(rater__campaign__in=campaigns, state=Turn.State.SKIPPED)
    items["skipped"] = items.index.isin(frame_of(skips, item="item_id")["item"]) & ~is_rated


def _chances(items: pd.DataFrame, campaigns: list[Campaign]) -> pd.Series:
    """Return each item's chance of being in any of the campaigns, or NaN where none is known."""
    chance_of_missing = pd.Series(1.0, index=items.index)
    for campaign in campaigns:
        for draw in campaign.draws:
            chance = items["group"].map(draw["chances"]).astype(float).fillna(0)
            existed = items.index <= draw["last_item"]
            chance_of_missing *= 1 - chance * existed
    stated = items.index.map(stated_chances(campaigns)).to_series(items.index)
    chance_of_missing *= 1 - stated.fillna(0)
    return (1 - chance_of_missing).astype(float).where(chance_of_missing < 1)


# Verdicts


def item_scores(judge: Judge, variant: str = "") -> pd.DataFrame:
    """Return a judge's one score for each item, in the columns item, rater and score."""
    if judge.origin == Judge.Origin.GRADER:
        return grades_as_scores(judge)
    orders = scores_by_order(judge, scored_verdicts(judge, variant))
    scores = judge.rubric.spec.scale.over_orders(orders)
    item_ids = scores.index.get_level_values("item")
    return pd.DataFrame({"item": item_ids, "rater": judge.name, "score": scores.to_numpy()})


def scored_verdicts(judge: Judge, variant: str = "", *, prefix: bool = False) -> pd.DataFrame:
    """Return a judge's scored verdicts on a variant or, with `prefix`, on all that begin so.

    An expected score is the mean of the points, weighted by their probabilities. If only some of
    the judge's verdicts have one, all give the score that the reply stated instead.
    """
    lookup = "variant__startswith" if prefix else "variant"
    verdicts = judge.verdicts.filter(state=Verdict.State.SCORED, **{lookup: variant})
    columns = {"item": "item_id", "variant": "variant", "order": "order"}
    if mixes_methods(judge):
        return frame_of(verdicts, **columns, score="stated")
    only_criterion = 0
    return scores_on(verdicts, judge.rubric.spec, only_criterion, **columns)


def mixes_methods(judge: Judge) -> bool:
    """Tell whether a judge that should give expected scores gave any without probabilities."""
    wants_probabilities = judge.definition and judge.spec.method == "probabilities"
    if not wants_probabilities or not judge.rubric.spec.scale.tokens():
        return False
    return judge.verdicts.filter(state=Verdict.State.SCORED, method="text").exists()


def scores_by_order(judge: Judge, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Combine the repeats of each verdict, in a column for each order of a pair's responses.

    An item that lacks an order is left out, or its score would carry the judge's bias towards one
    position.
    """
    repeats = verdicts.groupby(["variant", "item", "order"])
    index = repeats.size().index
    scale = judge.rubric.spec.scale
    combined = scale.combine(verdicts["score"], repeats.ngroup().to_numpy(), len(index))
    orders = pd.Series(combined, index).unstack("order")
    return orders.reindex(columns=list(judge.orders)).dropna()
