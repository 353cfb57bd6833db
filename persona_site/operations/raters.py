"""Adding, excluding, relabelling and withdrawing a campaign's raters.

`number` is a campaign's id. Each item has a fixed number of seats, and a rating counts only if it
fills one. Rows written inside `staged` stay hidden until its `publishing` block commits.
"""

from annotation.campaigns import lifecycle, payments, withdrawal
from annotation.campaigns.plan import CampaignPlan
from annotation.models import Rater, Withdrawal
from annotation.rating import invitations
from generation.models import Study
from generation.pipeline.stages import staged
from persona_core.errors import FoilError
from persona_site.accounts import forgetting
from persona_site.models import Job, User
from persona_site.operations import samples, upkeep
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.campaigns import find_campaign
from persona_site.operations.registry import Effect, operation
from persona_site.operations.samples import Sample

# The number of items in a campaign that is opened for a researcher to rate in.
SMALL_SAMPLE_ITEMS = 120


@operation(Effect.WRITES, Sample(study=samples.GENERATED, number=samples.CAMPAIGN, username="cleo"))
@requires_study_access
def add_rater(actor: Actor, study: Study, number: int, username: str) -> Rater:
    """Give an existing account a place in an open campaign."""
    user = User.objects.filter(username=username, is_active=True).first()
    if user is None:
        raise FoilError("There is no account of that name. Make an invitation link instead.")
    if Withdrawal.is_recorded(study.pk, Withdrawal.name_of_account(username)):
        raise FoilError(
            f"'{username}' has withdrawn from this study, so they cannot rate in it again."
        )
    campaign = find_campaign(study, number)
    lifecycle.require_open(campaign)
    rater, is_new = campaign.raters.get_or_create(user=user)
    if is_new:
        actor.log(f"campaign {number}: add", study)
    return rater


@operation(Effect.STAGES, Sample(study=samples.PAIRED, number=None), title="Opening a campaign")
@requires_study_access
def join_as_rater(actor: Actor, study: Study, number: int | None) -> Rater:
    """Add the actor to the campaign with this number.

    With no number, use the newest open campaign, or else open a small one.
    """
    joinable = study.campaigns.filter(is_open=True).order_by("-id").values_list("id", flat=True)
    if number is not None and number not in joinable:
        raise FoilError(f"Campaign {number} is not open.")
    with staged(study) as change:
        number = number or joinable.first()
        is_new = number is None
        if number is None:
            plan = CampaignPlan.model_validate({"sample": SMALL_SAMPLE_ITEMS})
            number = lifecycle.open_campaign(study, plan).pk
        with change.publishing():
            if is_new:
                actor.log(f"opened campaign {number}", study)
            return actor.record_result(add_rater(actor, study, number, actor.name))


@operation(Effect.WRITES, Sample(study=samples.GENERATED, rater=samples.RATER, reason="Rushed."))
@requires_study_access
def exclude(actor: Actor, study: Study, rater: Rater, reason: str) -> None:
    """Stop counting a rater's ratings. They are kept."""
    lifecycle.exclude(rater, reason)
    _log(actor, rater, "exclude")


@operation(Effect.WRITES, Sample(study=samples.GENERATED, rater=samples.EXCLUDED_RATER))
@requires_study_access
def include(actor: Actor, study: Study, rater: Rater) -> int:
    """Count a rater's ratings again.

    Return how many of them stay uncounted, because others have filled those seats.
    """
    if rater.standing == Rater.Standing.NO_CONSENT and not rater.excluded:
        raise FoilError(
            "This rater declined the consent text. "
            "Their ratings count again only if they agree to it."
        )
    _log(actor, rater, "include")
    return lifecycle.include(rater)


@operation(Effect.WRITES, Sample(study=samples.GENERATED, rater=samples.RATER, revoked=True))
@requires_study_access
def set_revoked(actor: Actor, study: Study, rater: Rater, *, revoked: bool) -> None:
    """Take a rater's access away, or give it back."""
    Rater.objects.filter(pk=rater.pk).update(revoked=revoked)
    _log(actor, rater, "revoke" if revoked else "restore")


@operation(Effect.WRITES, Sample(study=samples.GENERATED, rater=samples.RATER, label="first"))
@requires_study_access
def set_label(actor: Actor, study: Study, rater: Rater, label: str) -> None:
    """Set the label by which the study's researchers know a rater."""
    Rater.objects.filter(pk=rater.pk).update(label=label)
    _log(actor, rater, "label")


@requires_study_access
def submissions(actor: Actor, study: Study, number: int) -> list[payments.Submission]:
    """Return the list from which a campaign's raters are paid. It is for admins."""
    actor.require_admin()
    listed = payments.submissions(find_campaign(study, number))
    actor.log(f"campaign {number}: read the list for payment", study)
    return listed


@operation(Effect.WRITES, Sample(study=samples.GENERATED, rater=samples.RATER))
@requires_study_access
def new_link(actor: Actor, study: Study, rater: Rater) -> str:
    """Return a new invitation link for a rater who came by one."""
    if not rater.link_expires_at:
        raise FoilError("This rater did not come by an invitation link.")
    lifecycle.require_open(rater.campaign)
    _log(actor, rater, "link")
    return invitations.new_link(rater)


@operation(
    Effect.STAGES,
    Sample(
        study=samples.GENERATED,
        rater=samples.RATER,
        erase=True,
        confirmed_handle=samples.RATERS_HANDLE,
    ),
)
def withdraw(
    actor: Actor, study: Study, rater: Rater, *, erase: bool, confirmed_handle: str
) -> Job:
    """Anonymise or erase a person in all of a study's campaigns.

    `confirmed_handle` is what the admin typed to confirm it, and must be the rater's `handle`, a
    random id. Return the job that clears their traces from the disk.
    """
    if not actor.is_admin or confirmed_handle != rater.handle:
        raise FoilError(
            f"This cannot be undone, and is for admins. "
            f"To confirm, type {rater.handle} into the box."
        )
    # An import that is under way, or was killed, may hold more of their ratings unseen.
    with staged(study, wait=False) as change, change.publishing():
        # A log entry that named them would undo the anonymising.
        verb = "erase" if erase else "anonymise"
        actor.log(f"campaign {rater.campaign_id}: {verb} a rater", study)
        forgetting.forget_rater(rater)
        if erase:
            withdrawal.erase(rater)
        else:
            withdrawal.anonymise(rater)
        if isinstance(rater.user, User):
            forgetting.remove_if_unused(rater.user)
        return actor.record_result(upkeep.purge_copies_of(study))


def _log(actor: Actor, rater: Rater, action: str) -> None:
    """Write in the log what was done to a rater, who is named only by pseudonym."""
    actor.log(
        f"campaign {rater.campaign_id}: {action}", rater.campaign.study, rater=rater.pseudonym
    )
