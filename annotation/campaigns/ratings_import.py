"""Storing human ratings that were made elsewhere.

To "stage" rows is to write them unseen. The import's `Change` then publishes them all at once, and
runs what was given to its `on_publish` in the same transaction.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from django.utils import timezone

from annotation.campaigns.edits import mark_outdated_items
from annotation.campaigns.scores import scores_on
from annotation.models import Campaign, Rater, Rating, Sampled, Withdrawal
from generation.models import Rubric, Study
from generation.pipeline.stages import Change
from persona_core import database
from persona_core.tables.rows import RatingRow
from persona_measures.scales import Answer, Key

# The columns of a new rating, and its values for them. A plain tuple is quickest for a large file.
_COLUMNS = ("rater_id", "item_id", "score", "scores", "comment")
_Values = tuple[int, int, float | None, str | None, str]


class _RatingsToStore(NamedTuple):
    """The ratings of an import: the new ones, and replacements by the id of what they replace."""

    new: list[_Values]
    replacements: dict[int, _Values]


def existing_scores(
    study: Study, rubric: Rubric, place: int = 0
) -> dict[tuple[str, int], list[Key]]:
    """Return the stored answers on the criterion at index `place`, by rater's name and item's id.

    Each answer is a `Key`: a number, or else its JSON text. Each of a rater's names is there, so
    that an export of this study is recognised. A person has several scores for an item if they
    rated it both masked and unmasked.
    """
    raters = Rater.objects.filter(campaign__study=study, campaign__rubric__key=rubric.key)
    names = {rater.pk: rater.known_as for rater in raters}
    ratings = Rating.objects.filter(rater__in=raters, current=True)
    frame = scores_on(ratings, rubric.spec, place, rater="rater_id", item="item_id")
    scores: dict[tuple[str, int], list[Key]] = {}
    for rater_id, item_id, score in frame.itertuples(index=False):
        for name in names[rater_id]:
            scores.setdefault((name, item_id), []).append(score)
    return scores


def withdrawn_among(study: Study, names: Iterable[str]) -> set[str]:
    """Return those of these names whose bearers have withdrawn from a study."""
    hashes = set(Withdrawal.objects.filter(study=study).values_list("name_hash", flat=True))
    return {name for name in set(names) if Withdrawal.hash_of(study.pk, name) in hashes}


def stated_chances(campaigns: Sequence[Campaign]) -> dict[int, float]:
    """Return each item's chance of being sampled, by the item's id, where an import gave one."""
    imported = [campaign for campaign in campaigns if campaign.imported]
    stated = Sampled.objects.filter(campaign__in=imported).exclude(probability=None)
    return dict(stated.values_list("item_id", "probability"))  # type: ignore[arg-type]


def store_ratings(
    study: Study, rubric: Rubric, rows: Sequence[tuple[int, RatingRow]], change: Change
) -> None:
    """Stage ratings, with the campaign, raters and sample that they need.

    Each row comes with its item's id, and has its answer as its `score`.
    """
    if not rows:
        return
    campaign = _get_or_create_campaign(study, rubric)
    rater_ids = _get_or_create_raters(campaign, (row.rater for _, row in rows))
    _stage_sample(study, campaign, rows, change)

    with_ids = [(rater_ids[row.rater], item_id, row) for item_id, row in rows]
    if len(rubric.spec.by_name) == 1:
        ratings = _one_rating_per_row(with_ids)
    else:
        ratings = _merge_criteria(list(rubric.spec.by_name), with_ids)
    insert = partial(database.insert, Rating, _COLUMNS, created_at=timezone.now())
    database.in_short_transactions(ratings.new, insert, "Storing the ratings")

    # A rater has one current rating of an item, so its replacement cannot be staged beside it.
    def replace_ratings() -> None:
        superseded = [(False, rating_id) for rating_id in ratings.replacements]
        database.update(Rating, ["current"], "id = %s", superseded)
        insert(list(ratings.replacements.values()))

    change.on_publish(replace_ratings)
    database.refresh_statistics(Rating, Sampled)


def store_rater_details(
    study: Study, rubric: Rubric, about: Mapping[str, Mapping[str, str]]
) -> None:
    """Keep what a file says about each imported rater, as their answers to a questionnaire.

    `about` maps a rater's name to their value in each column that describes them.
    """
    raters = Rater.objects.filter(
        campaign__study=study, campaign__rubric=rubric, campaign__imported=True
    )
    for rater in raters:
        details = about.get(rater.imported_name)
        if details:
            rater.answers = {**(rater.answers or {}), **details}
            rater.save(update_fields=["answers"])


def _get_or_create_campaign(study: Study, rubric: Rubric) -> Campaign:
    """Return the campaign that holds a study's imported ratings on a rubric, made if need be."""
    fields = {
        "study": study,
        "rubric": rubric,
        "imported": True,
        "is_open": False,
        "masked_terms": [],
    }
    existing = Campaign.objects.filter(**fields).order_by("id").first()
    return existing or Campaign.objects.create(**fields)


def _get_or_create_raters(campaign: Campaign, names: Iterable[str]) -> dict[str, int]:
    """Return the id of the rater for each name, and add a rater for each name that is new."""
    ids = {name: rater.pk for rater in campaign.raters.all() for name in rater.known_as}
    for name in names:
        if name not in ids:
            ids[name] = campaign.raters.create(imported_name=name).pk
    return ids


def _stage_sample(
    study: Study, campaign: Campaign, rows: Sequence[tuple[int, RatingRow]], change: Change
) -> None:
    """Stage the rated items as part of the campaign's sample."""
    # Imported items are never served to raters, so all are in round 0.
    sample = {item_id: (item_id, row.group, 0, row.probability) for item_id, row in rows}
    columns = ("item_id", "group", "round", "probability")
    insert = partial(database.insert, Sampled, columns, campaign_id=campaign.pk)
    database.in_short_transactions(list(sample.values()), insert, "Storing the rated items")
    if not study.is_imported:
        change.on_publish(partial(mark_outdated_items, study))
    campaign.size = campaign.sample.count()
    change.on_publish(partial(campaign.save, update_fields=["size"]))


def _one_rating_per_row(rows: list[tuple[int, int, RatingRow]]) -> _RatingsToStore:
    """Make the ratings for a rubric of one criterion, from (rater's id, item's id, row)."""
    new: list[_Values] = []
    for rater_id, item_id, row in rows:
        score, scores = Rating.columns_for([row.score])
        new.append((rater_id, item_id, score, scores, row.extra.get("comment", "")))
    return _RatingsToStore(new, replacements={})


def _merge_criteria(criteria: list[str], rows: list[tuple[int, int, RatingRow]]) -> _RatingsToStore:
    """Make one rating for each rater and item, from rows that each answer one criterion.

    A stored rating that gains a criterion is replaced by one that has all of its answers.
    """
    answers: dict[tuple[int, int], list[Answer]] = {}
    for rater_id, item_id, _ in rows:
        answers[rater_id, item_id] = [None] * len(criteria)
    comments: dict[tuple[int, int], list[str]] = {key: [] for key in answers}

    stored_ids = {}
    rater_ids = {rater_id for rater_id, _ in answers}
    for rating in Rating.objects.filter(rater__in=rater_ids, current=True):
        key = (rating.rater_id, rating.item_id)
        if key in answers:
            stored_ids[key] = rating.pk
            answers[key] = rating.answers
            comments[key] = [rating.comment]
    for rater_id, item_id, row in rows:
        answers[rater_id, item_id][criteria.index(row.criterion)] = row.score
        comments[rater_id, item_id].append(row.extra.get("comment", ""))

    ratings = _RatingsToStore(new=[], replacements={})
    for key, merged_answers in answers.items():
        distinct_comments = dict.fromkeys(filter(None, comments[key]))
        values = (*key, *Rating.columns_for(merged_answers), "\n".join(distinct_comments))
        if key in stored_ids:
            ratings.replacements[stored_ids[key]] = values
        else:
            ratings.new.append(values)
    return ratings
