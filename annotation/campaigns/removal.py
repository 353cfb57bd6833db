"""Deleting a study. Only this module and `withdrawal` remove human ratings.

It takes two steps. One transaction hides the study, and then its rows are deleted in batches.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import Exists, ManyToOneRel, Model, OuterRef, QuerySet

from annotation.models import Adjudication, Campaign, Rater, Rating, Sampled, Seat, Turn
from annotation.models.campaigns import Consent
from generation.models import Call, Item, Passage, Question, Rubric, Study, Trial
from persona_core import database
from persona_core.errors import FoilError
from persona_core.locks import exclusively

# The start of the name of a study that is being deleted. No real name has a space in it.
_DELETED_PREFIX = "being deleted "


@transaction.atomic
def begin_deletion(study: Study, *, confirmed_ratings: int) -> None:
    """Mark a study as being deleted: nobody can reach it or rate for it, and its name is free.

    `confirmed_ratings` is the number of ratings that the user agreed to lose. If another has come
    in since, nothing is deleted.
    """
    raters = Rater.objects.filter(campaign__study=study)
    # Locking the raters waits for any rating that is being stored.
    list(raters.select_for_update(of=["self"]).values_list("id"))
    count = Rating.objects.filter(rater__campaign__study=study).count()
    if count != confirmed_ratings:
        raise FoilError(
            f"Nothing was deleted. The study has {count:,} human ratings, "
            "which cannot be made again. Confirm that."
        )
    raters.update(revoked=True)
    study.campaigns.update(is_open=False, prolific_token="")
    Study.objects.filter(pk=study.pk).update(
        name=f"{_DELETED_PREFIX}{study.pk}", revision=None, state=Study.State.CANCELLED
    )


def being_deleted() -> QuerySet[Study]:
    """Return the studies whose deletion has begun, and is not finished."""
    return Study.objects.filter(name__startswith=_DELETED_PREFIX)


def finish_deletions() -> None:
    """Delete the rows of the studies that are being deleted, carrying on if it was interrupted."""
    if not being_deleted().exists():
        return
    with exclusively("delete"), database.writing_in_bulk():
        for study in being_deleted():
            for rows in _rows_to_delete(study):
                database.delete_in_parts(rows, f"Deleting {rows.model._meta.verbose_name_plural}")
            with transaction.atomic():
                rubric_keys = _rubric_keys(study)
                Campaign._base_manager.filter(study=study).delete()
                study.delete()
                _delete_unused_rubrics(rubric_keys)


def _rows_to_delete(study: Study) -> Iterator[QuerySet[Any]]:
    """Yield the study's rows, hidden ones too, with each table before those that it refers to."""
    for of_raters in (Rating, Turn, Consent):
        yield of_raters._base_manager.filter(rater__campaign__study=study)
    for of_campaigns in (Seat, Sampled, Adjudication, Rater):
        yield of_campaigns._base_manager.filter(campaign__study=study)
    for parent in (Item, Trial, Call, Passage, Question):
        # Other packages keep rows that refer to these, such as verdicts.
        for link in _links_to(parent):
            if link.related_model not in (Item, Trial, Rating, Turn, Seat, Sampled):
                yield link.field.model._base_manager.filter(**{f"{link.field.name}__study": study})
        yield parent._base_manager.filter(study=study)


def _links_to(model: type[Model]) -> list[ManyToOneRel]:
    """Return every foreign key that points to a model, from any app."""
    fields = model._meta.get_fields(include_hidden=True)
    return [field for field in fields if isinstance(field, ManyToOneRel)]


def _rubric_keys(study: Study) -> set[str]:
    """Return the keys of the rubrics and criteria of a study's designs, campaigns and judges."""
    rubrics: list[Rubric] = []
    for revision in study.revisions.all():
        # A study whose design cannot be read must still be deleted.
        with suppress(ValueError):
            rubrics.extend(map(Rubric.unsaved, Study(revision=revision).design.rubrics))
    for link in _links_to(Rubric):
        used = link.field.model._base_manager.filter(study=study).values(link.field.name)
        rubrics.extend(Rubric.objects.filter(id__in=used))
    return {part.key for rubric in rubrics for part in (rubric, *rubric.parts)}


def _delete_unused_rubrics(keys: set[str]) -> None:
    """Delete those of these rubrics that no other study uses.

    Studies share equal rubrics, but a rubric's text may belong to one study alone.
    """
    unused = Rubric.objects.filter(key__in=keys)
    for link in _links_to(Rubric):
        users = link.field.model._base_manager.filter(**{link.field.name: OuterRef("pk")})
        unused = unused.exclude(Exists(users))
    unused.delete()
