"""Storing human ratings that were made elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from django.utils import timezone

from annotation.campaigns.edits import mark_outdated_items
from annotation.campaigns.scores import scores_on
from annotation.models import Campaign, Rater, Rating, Sampled, Withdrawal
from generation.models import Rubric, Study
from generation.pipeline.stages import Change
from persona_core import database
from persona_core.tables.rows import RatingRow
from persona_measures.scales import Answer, Key


def existing_scores(
    study: Study, rubric: Rubric, place: int = 0
) -> dict[tuple[str, int], list[Key]]:
    """Return the keys of the stored answers, by each of a rater's names and by item.

    Every name is there so that the study's own export is recognised.
    A person has several scores for an item if they rated it both masked and unmasked.
    """
    raters = Rater.objects.filter(campaign__study=study, campaign__rubric__key=rubric.key)
    names = {rater.pk: rater.known_as for rater in raters}
    rows = scores_on(
        Rating.objects.filter(rater__in=raters, current=True),
        rubric.spec,
        place,
        rater="rater_id",
        item="item_id",
    )
    scores: dict[tuple[str, int], list[Key]] = {}
    for rater, item, score in rows.itertuples(index=False):
        for name in names[rater]:
            scores.setdefault((name, item), []).append(score)
    return scores


def withdrawn_among(study: Study, names: Iterable[str]) -> set[str]:
    hashes = set(Withdrawal.objects.filter(study=study).values_list("name_hash", flat=True))
    return {name for name in set(names) if Withdrawal.hash_of(study.pk, name) in hashes}


def stated_chances(campaigns: Sequence[Campaign]) -> dict[int, float]:
    """By item: its chance of being sampled, where an import gave one."""
    stated = Sampled.objects.filter(campaign__in=[c for c in campaigns if c.imported]).exclude(
        probability=None
    )
    return dict(stated.values_list("item_id", "probability"))  # type: ignore[arg-type]


def store_ratings(
    study: Study, rubric: Rubric, rows: Sequence[tuple[int, RatingRow]], change: Change
) -> None:
    """Stage ratings. Each row comes with its item's id, and has its answer as its `score`."""
    if not rows:
        return
    about = {
        "study": study,
        "rubric": rubric,
        "imported": True,
        "is_open": False,
        "masked_terms": [],
    }
    campaign = Campaign.objects.filter(**about).order_by("id").first() or Campaign.objects.create(
        **about
    )
    names = dict.fromkeys(row.rater for _, row in rows)
    raters = {name: rater.pk for rater in campaign.raters.all() for name in rater.known_as}
    raters |= {
        name: campaign.raters.create(imported_name=name).pk for name in names if name not in raters
    }
    sample = {item: (item, row.group, 0, row.probability) for item, row in rows}
    sampled = partial(
        database.insert,
        Sampled,
        ("item_id", "group", "round", "probability"),
        campaign_id=campaign.pk,
    )
    database.in_short_transactions([*sample.values()], sampled, "Storing the rated items")
    if not study.is_imported:
        change.on_publish(partial(mark_outdated_items, study))
    campaign.size = campaign.sample.count()
    change.on_publish(partial(campaign.save, update_fields=["size"]))

    sittings = _sittings(rubric, [(raters[row.rater], item, row) for item, row in rows])
    new_ratings = [sitting[:-1] for sitting in sittings if sitting[-1] is None]
    columns = ("rater_id", "item_id", "score", "scores", "comment")
    insert = partial(database.insert, Rating, columns, created_at=timezone.now())
    database.in_short_transactions(new_ratings, insert, "Storing the ratings")

    # A rater has one current rating of an item, so one that replaces another cannot be staged beside it.
    replacements = [sitting for sitting in sittings if sitting[-1] is not None]

    def replace_ratings() -> None:
        database.update(
            Rating, ["current"], "id = %s", [(False, sitting[-1]) for sitting in replacements]
        )
        insert([sitting[:-1] for sitting in replacements])

    change.on_publish(replace_ratings)
    database.refresh_statistics(Rating, Sampled)


def _sittings(rubric: Rubric, rows: list[tuple[int, int, RatingRow]]) -> list[tuple[Any, ...]]:
    """One for each rater and item. Last comes the id of any stored rating that gains a criterion, and is replaced."""
    if len(names := list(rubric.spec.by_name)) == 1:
        return [
            (rater, item, *Rating.columns_for([row.score]), row.extra.get("comment", ""), None)
            for rater, item, row in rows
        ]
    answers: dict[tuple[int, int], list[Answer]] = {
        (rater, item): [None] * len(names) for rater, item, _ in rows
    }
    comments: dict[tuple[int, int], dict[str, None]] = {key: {} for key in answers}
    stored = Rating.objects.filter(rater__in={rater for rater, _ in answers}, current=True)
    earlier = [rating for rating in stored if (rating.rater_id, rating.item_id) in answers]
    replaced = {(rating.rater_id, rating.item_id): rating.pk for rating in earlier}
    for rating in earlier:
        key = rating.rater_id, rating.item_id
        answers[key], comments[key] = rating.answers, {rating.comment: None}
    for rater, item, row in rows:
        answers[rater, item][names.index(row.criterion)] = row.score
        comments[rater, item][row.extra.get("comment", "")] = None
    return [
        (
            *key,
            *Rating.columns_for(own),
            "\n".join(filter(None, comments[key])),
            replaced.get(key),
        )
        for key, own in answers.items()
    ]


def store_what_is_known(
    study: Study, rubric: Rubric, about: Mapping[str, Mapping[str, str]]
) -> None:
    """Columns that describe imported raters are kept as their answers to a questionnaire would be."""
    for rater in Rater.objects.filter(
        campaign__study=study, campaign__rubric=rubric, campaign__imported=True
    ):
        if known := about.get(rater.imported_name):
            rater.answers = {**(rater.answers or {}), **known}
            rater.save(update_fields=["answers"])
