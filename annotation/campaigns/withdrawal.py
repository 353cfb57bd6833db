"""Removing what is known about a rater, and on request their ratings too."""

from django.db import transaction

from annotation.campaigns import lifecycle
from annotation.models import Rater, Withdrawal
from annotation.models.campaigns import new_handle


@transaction.atomic
def anonymise(rater: Rater) -> None:
    """Their scores stay, under a new pseudonym. Who they are and what they wrote goes."""
    _remember(rater)
    texts = dict.fromkeys(("imported_name", "label", "prolific_id", "secret_hash"), "")
    unknown = texts | dict.fromkeys(("user", "link_expires_at", "place_until"))
    Rater.objects.filter(pk=rater.pk).update(
        handle=new_handle(), revoked=True, answers=None, exclusion_reason="", **unknown
    )
    rater.ratings.update(comment="")
    rater.turns.update(comment="")


@transaction.atomic
def erase(rater: Rater) -> None:
    _remember(rater)
    lifecycle.exclude(rater, "")
    rater.ratings.all().delete()
    rater.turns.all().delete()
    rater.delete()


def _remember(rater: Rater) -> None:
    """The pseudonym too, since an earlier export holds their ratings under it."""
    study = rater.campaign.study_id
    for name in filter(None, (rater.imported_name, rater.prolific_id, rater.pseudonym)):
        Withdrawal.objects.get_or_create(study_id=study, name_hash=Withdrawal.hash_of(study, name))
