"""Looking after a campaign's raters."""

from django.db import transaction

from annotation.campaigns import lifecycle, payments, withdrawal
from annotation.campaigns.plan import CampaignPlan
from annotation.models import Rater
from annotation.rating import invitations
from generation.models import Study
from persona_core.errors import FoilError
from persona_site import page_store
from persona_site.models import User
from persona_site.operations.actors import Actor, for_the_team
from persona_site.operations.campaigns import open_campaign, own_campaign
from persona_site.operations.requests import NewCampaign

OWN_SAMPLE = 120


@for_the_team
def add_rater(actor: Actor, study: Study, number: int, username: str) -> Rater:
    if (user := User.objects.filter(username=username, is_active=True).first()) is None:
        raise FoilError("There is no account of that name. Make an invitation link instead.")
    lifecycle.require_open(campaign := own_campaign(study, number))
    rater, is_new = campaign.raters.get_or_create(user=user)
    if is_new:
        actor.log(f"campaign {number}: add", study)
    return rater


@for_the_team
def join_as_rater(actor: Actor, study: Study, number: int | None) -> Rater:
    """With no number, the newest open campaign; with none of those, a small new one."""
    joinable = study.campaigns.filter(is_open=True).order_by("-id").values_list("id", flat=True)
    if number is not None and number not in joinable:
        raise FoilError(f"Campaign {number} is not open.")
    small = NewCampaign.of(plan=CampaignPlan.model_validate({"sample": OWN_SAMPLE}), invite=0)
    number = number or joinable.first() or open_campaign(actor, study, small)["campaign"]
    return add_rater(actor, study, number, actor.name)


@for_the_team
@transaction.atomic
def exclude(actor: Actor, study: Study, rater: Rater, reason: str) -> None:
    lifecycle.exclude(rater, reason)
    _log(actor, rater, "exclude")


@for_the_team
@transaction.atomic
def include(actor: Actor, study: Study, rater: Rater) -> int:
    """Returns how many of their ratings stay uncounted, because others have filled those seats."""
    if rater.standing == Rater.Standing.NO_CONSENT and not rater.excluded:
        raise FoilError("This rater declined the consent text. Their ratings count again only if they agree to it.")
    _log(actor, rater, "include")
    return lifecycle.include(rater)


@for_the_team
def set_revoked(actor: Actor, study: Study, rater: Rater, *, revoked: bool) -> None:
    Rater.objects.filter(pk=rater.pk).update(revoked=revoked)
    _log(actor, rater, "revoke" if revoked else "restore")


@for_the_team
def set_label(actor: Actor, study: Study, rater: Rater, label: str) -> None:
    Rater.objects.filter(pk=rater.pk).update(label=label)
    _log(actor, rater, "label")


@for_the_team
def submissions(actor: Actor, study: Study, number: int) -> list[payments.Submission]:
    actor.require_admin()
    listed = payments.submissions(own_campaign(study, number))
    actor.log(f"campaign {number}: read the list for payment", study)
    return listed


@for_the_team
def new_link(actor: Actor, study: Study, rater: Rater) -> str:
    if not rater.link_expires_at:
        raise FoilError("This rater did not come by an invitation link.")
    lifecycle.require_open(rater.campaign)
    _log(actor, rater, "link")
    return invitations.new_link(rater)


@transaction.atomic
def withdraw(actor: Actor, study: Study, rater: Rater, *, erase: bool, confirmed_handle: str) -> None:
    if not actor.is_admin or confirmed_handle != rater.handle:
        raise FoilError(f"This cannot be undone, and is for admins. To confirm, type {rater.handle} into the box.")
    # A log entry that named them would undo the anonymising.
    actor.log(f"campaign {rater.campaign_id}: {'erase' if erase else 'anonymise'} a rater", study)
    (withdrawal.erase if erase else withdrawal.anonymise)(rater)
    transaction.on_commit(page_store.pages_of(study).clear)


def _log(actor: Actor, rater: Rater, action: str) -> None:
    actor.log(f"campaign {rater.campaign_id}: {action} {rater.pseudonym}", rater.campaign.study)
