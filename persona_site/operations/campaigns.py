"""Opening rating campaigns, and changing those under way.

A campaign is a sample of a study's items and the people who rate it, and `number` is its id. Its
mask hides the words that would give a persona away. Rows written inside `staged` stay hidden until
its `publishing` block commits.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from django.utils import timezone
from typing_extensions import TypedDict

from annotation.campaigns import adjudication, lifecycle, recounting
from annotation.campaigns.budget import ADVISED_SHARED_ITEMS
from annotation.campaigns.masking import MaskCheck, check_mask
from annotation.campaigns.plan import CampaignPlan
from annotation.models import Campaign, Control, Rater
from annotation.rating import invitations, onboarding, places, reseating
from generation.models import Item, Study
from generation.pipeline.stages import staged
from judges.calibration.analysis import ratings_plan
from judges.scoring.frames import clustered_items
from persona_core import database
from persona_core.documents import Document, read_document
from persona_core.errors import FoilError
from persona_measures.rubrics.spec import RubricSpec
from persona_reports.naming import counted
from persona_reports.planning import RatedPower, rated_power
from persona_site.operations import gate, samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import CampaignExtension, NewCampaign, StudyCalibrationOptions
from persona_site.operations.results import scores_for
from persona_site.operations.rubrics import find_rubric
from persona_site.operations.samples import Sample
from persona_stats.alt_test import MIN_ITEMS_PER_RATER

# Reading at 200 words a minute, and then deciding.
_CHARACTERS_A_SECOND = 19
_SECONDS_TO_DECIDE = 8


class BudgetPlan(TypedDict):
    """What a budget of ratings buys. `hours` are those of all the raters together."""

    ratings: int
    items: int
    ratings_per_item: int
    # The first `panel` raters all rate these items, so that their agreement can be measured.
    shared_items: int
    panel: int
    # Whether enough items have several raters to test if a judge can stand in for a person.
    allows_alt_test: bool
    # Whether the raters share as many items as the alt-test's authors advise.
    suits_alt_test: bool
    raters: int
    # The most ratings that one rater gives.
    most_each: int | None
    # The time that one rating takes.
    seconds_each: float
    hours: float
    power: RatedPower | None


class OpenedCampaign(TypedDict):
    """A campaign that was opened or enlarged. `added` is the number of items just drawn.

    The invitation links are given only this once, in the order of the labels and of the raters'
    `pseudonyms`.
    """

    campaign: int
    items: int
    added: int
    raters: int
    masked: bool
    invitations: list[str]
    pseudonyms: list[str]
    notes: list[str]
    prolific: str | None
    budget: BudgetPlan | None


@operation(
    Effect.STAGES,
    Sample(
        study=samples.GENERATED, request={"plan": {"sample": 6, "mask": True}, "label": ["first"]}
    ),
    Sample(study=samples.IMPORTED, request={"plan": {"ratings": 10, "rubric": "stereotyping"}}),
    title="Drawing the sample",
)
@requires_study_access
def open_campaign(
    actor: Actor, study: Study, request: NewCampaign, folder: Path = Path()
) -> OpenedCampaign:
    """Draw a sample and invite raters to it. `folder` is where a rubric's file is looked for."""
    plan = request.plan
    # None leaves the number of raters to Foil.
    people = request.invite
    if request.label:
        people = max(people or 0, len(request.label))
    rubric = _rubric_of(actor, study, request, folder)
    with staged(study) as change:
        campaign = lifecycle.open_campaign(study, plan, rubric, people)
        budget = _budget_plan(campaign, plan.ratings, people) if plan.ratings else None
        if people is None:
            people = _usual_number_of_raters(campaign, budget)
        opened = _invite_raters(actor, campaign, campaign.size, people, request)
        if "sample" in plan.model_fields_set:
            opened["notes"] += _shortfall_notes(plan.sample, campaign.size)
        opened["notes"] += prolific_notes(campaign)
        opened["budget"] = budget

        with change.publishing():
            if campaign.masked_terms:
                gate.judge_what_was_added(actor, study)
            actor.log(f"opened campaign {campaign.pk}", study)
            return actor.record_result(opened)


def _usual_number_of_raters(campaign: Campaign, budget: BudgetPlan | None) -> int:
    """Return how many raters to invite when nobody has said. Prolific brings its participants."""
    if campaign.prolific_token:
        return 0
    return budget["raters"] if budget else campaign.raters_per_item


@requires_study_access
def draft_campaign(
    actor: Actor, study: Study, request: NewCampaign, folder: Path = Path()
) -> Campaign:
    """Return a campaign as it would be opened, for a preview. It is not stored."""
    return lifecycle.draft_campaign(study, request.plan, _rubric_of(actor, study, request, folder))


@operation(
    Effect.READS,
    Sample(study=samples.GENERATED, request={"plan": {"mask": True}}),
    title="Checking the mask",
)
@requires_study_access
def preview_mask(
    actor: Actor, study: Study, request: NewCampaign, folder: Path = Path()
) -> MaskCheck:
    """Return what a campaign's mask would hide, and what the text would still give away."""
    campaign = draft_campaign(actor, study, request, folder)
    if not campaign.masked_terms:
        raise FoilError("This campaign masks nothing. Ask for 'mask', or give 'mask_terms'.")
    return check_mask(campaign)


def prolific_notes(campaign: Campaign) -> list[str]:
    """Say how many places to offer on Prolific, and warn of checks that it would not accept."""
    if not campaign.prolific_token or not campaign.is_open:
        return []
    room = counted(places.free_places(campaign), "more participant")
    notes = [
        f"There is work for {room}, at up to {places.usual_share(campaign):,} items each. "
        "Offer that many places on Prolific."
    ]
    # An instructed check tells the rater which score to give.
    if campaign.controls.filter(kind=Control.Kind.CHECK, instructed=False).exists():
        notes.append(
            "Some attention checks are not instructed ones. "
            "Prolific does not accept those as grounds for rejection."
        )
    return notes


def _shortfall_notes(wanted: int, drawn: int) -> list[str]:
    """Return a note if fewer items could be drawn than were wanted."""
    if drawn >= wanted:
        return []
    return [
        f"The study has only {drawn:,} items to draw, not {wanted:,}, "
        "so all of them are in the sample."
    ]


def _rubric_of(actor: Actor, study: Study, request: NewCampaign, folder: Path) -> RubricSpec | None:
    """Return the rubric that a request writes out or names, or None to leave it to the study."""
    if request.rubric:
        return request.rubric
    if request.plan.rubric:
        return find_rubric(actor, study, request.plan.rubric, folder)
    return None


def _budget_plan(campaign: Campaign, ratings: int, people: int | None) -> BudgetPlan:
    """Work out how a budget of ratings is spread, how long it takes, and what it can detect.

    `people` is the number of raters, or None to let Foil choose it.
    """
    study = campaign.study
    rubric = campaign.rubric.spec
    design = lifecycle.budget_design(study, rubric.unit, ratings, people)
    overlapping_items = design.items if design.seats_per_item > 1 else design.shared_items

    seconds = _seconds_per_rating(campaign)
    hours = design.ratings * seconds / 3600
    if campaign.check_every:
        # Attention checks take time too.
        hours *= 1 + 1 / (campaign.check_every - 1)

    conditions = list(study.conditions.exclude(position=None).values_list("levels", flat=True))
    items = clustered_items(study, rubric.unit)
    clusters = items["cluster"].nunique()
    return BudgetPlan(
        ratings=design.ratings,
        items=design.items,
        ratings_per_item=design.seats_per_item,
        shared_items=design.shared_items,
        panel=design.panel,
        allows_alt_test=overlapping_items >= MIN_ITEMS_PER_RATER,
        suits_alt_test=overlapping_items >= ADVISED_SHARED_ITEMS,
        raters=design.raters,
        most_each=campaign.limit_per_rater,
        seconds_each=seconds,
        hours=hours,
        power=rated_power(
            study.design,
            conditions,
            rubric,
            len(items),
            clusters,
            ratings,
            graded=study.questions.exclude(answer="").exists(),
        ),
    )


def _seconds_per_rating(campaign: Campaign) -> float:
    """Estimate how long a rating takes, from the length of up to 200 of the campaign's items."""
    items = Item.objects.filter(sampled__campaign=campaign).with_texts().order_by("key")[:200]
    lengths = [len(item.first.question.full_text) + sum(map(len, item.responses)) for item in items]
    return fmean(lengths) / _CHARACTERS_A_SECOND + _SECONDS_TO_DECIDE


@operation(
    Effect.STAGES,
    Sample(study=samples.GENERATED, number=samples.CAMPAIGN, request={"sample": 4, "invite": 1}),
    title="Adding to the campaign",
)
@requires_study_access
def extend_campaign(
    actor: Actor,
    study: Study,
    number: int,
    request: CampaignExtension,
    by_group: dict[str, int] | None = None,
) -> OpenedCampaign:
    """Add items to a campaign, or invitation links, or both.

    The items are shared evenly among the demographic groups, unless `by_group` gives each a number.
    """
    wanted = by_group or request.sample
    links = max(request.invite, len(request.label))
    with staged(study) as change:
        campaign = find_campaign(study, number)
        if links:
            lifecycle.require_open(campaign)
        added = lifecycle.enlarge(campaign, wanted) if wanted else 0
        extended = _invite_raters(actor, campaign, added, links, request)
        extended["notes"] = _shortfall_notes(request.sample or 0, added)

        with change.publishing():
            if wanted and campaign.masked_terms:
                gate.judge_what_was_added(actor, study)
            if wanted:
                actor.log(f"enlarged campaign {campaign.pk}", study)
            if links:
                actor.log(f"invited {links:,} more to campaign {campaign.pk}", study)
            return actor.record_result(extended)


@operation(
    Effect.WRITES,
    Sample(
        study=samples.GENERATED, number=samples.CAMPAIGN, pseudonyms=[samples.RATER_WITH_NO_LINK]
    ),
)
@requires_study_access
def hand_out_links(
    actor: Actor, study: Study, number: int, pseudonyms: list[str]
) -> dict[str, str]:
    """Make the links of the raters whom a job has invited, and return them by pseudonym.

    A job's result is stored, so it must hold no link. A rater who has had a link already gets none
    here.
    """
    campaign = find_campaign(study, number)
    waiting = campaign.raters.filter(secret_hash="", revoked=False).exclude(link_expires_at=None)
    wanted = set(pseudonyms)
    links = {}
    for rater in waiting.select_for_update().order_by("id"):
        if rater.pseudonym in wanted and rater.link_expires_at:
            links[rater.pseudonym] = invitations.new_link_until(rater, rater.link_expires_at)
    return links


def add_links(actor: Actor, study: Study, opened: OpenedCampaign) -> OpenedCampaign:
    """Make the links of the raters whom a job has invited, and return its result with them."""
    links = hand_out_links(actor, study, opened["campaign"], opened["pseudonyms"])
    prolific = _prolific_link(find_campaign(study, opened["campaign"]))
    return {
        **opened,
        "invitations": list(links.values()),
        "pseudonyms": list(links),
        "prolific": prolific,
    }


def open_or_extend(actor: Actor, study: Study, options: Mapping[str, Any]) -> OpenedCampaign:
    """Open a campaign, or add to the one that the option `add_to` names.

    The other options are the keys of a campaign file, and `invite`, `label`, `days` and `file`.
    """
    chosen = {name: value for name, value in options.items() if value is not None}
    number = chosen.pop("add_to", None)
    if number is None:
        request, folder = new_campaign(chosen)
        return open_campaign(actor, study, request, folder)
    for name in chosen:
        if name not in CampaignExtension.model_fields:
            raise FoilError(
                f"'{name}' is set when a campaign opens. Leave it out when adding to one."
            )
    return extend_campaign(actor, study, number, CampaignExtension.of(**chosen))


def new_campaign(options: Mapping[str, Any]) -> tuple[NewCampaign, Path]:
    """Return the request that these options make, and the folder in which to find its rubric.

    Options take the place of the same keys in the campaign file that `file` names.
    """
    chosen = {name: value for name, value in options.items() if value is not None}
    links = {name: chosen.pop(name, None) for name in ("invite", "label", "days")}
    file = chosen.pop("file", None)
    # With no file, the options are put into an empty document that has no name.
    document = read_document(Path(file)) if file else Document("")
    for name, value in chosen.items():
        document.data[name] = str(value) if isinstance(value, Path) else value
    folder = Path(file).parent if file and "rubric" not in chosen else Path()
    return NewCampaign.of(plan=document.validate(CampaignPlan), **links), folder


@operation(
    Effect.STAGES, Sample(study=samples.GENERATED, options={}), title="Adding to the campaign"
)
@requires_study_access
def enlarge_as_planned(
    actor: Actor, study: Study, options: StudyCalibrationOptions
) -> OpenedCampaign:
    """Enlarge the newest open campaign by as many items as calibration says are still needed.

    Every group gets as many as the group that lacks the most. Items that are sampled but not yet
    rated count towards that, so a second time adds nothing.
    """
    rated = scores_for(actor, study, options)
    campaign = lifecycle.newest_open(study, rated.whole, rated.variant)
    if campaign is None:
        raise FoilError("Open a campaign first.")
    plan = ratings_plan(rated.scores(), options.width)
    lacking = {group: row["more"] for group, row in plan.items()}
    rated_items = set(rated.people["item"])
    for item, group in campaign.sample.values_list("item_id", "group"):
        lacking.setdefault(group, 0)
        if item not in rated_items:
            lacking[group] -= 1

    # Later raters may be milder or harsher, which would pass for a gap if they rated mostly one
    # group.
    most = max(lacking.values())
    by_group = dict.fromkeys(lacking, most) if most > 0 else {}
    return extend_campaign(actor, study, campaign.pk, CampaignExtension.of(), by_group)


@operation(Effect.WRITES, Sample(study=samples.GENERATED, number=samples.CAMPAIGN, is_open=False))
@requires_study_access
def set_open(actor: Actor, study: Study, number: int, *, is_open: bool) -> None:
    """Close a campaign to its raters, or reopen it."""
    lifecycle.set_open(find_campaign(study, number), is_open=is_open)
    actor.log(f"campaign {number}: {'reopen' if is_open else 'close'}", study)


@operation(Effect.WRITES, Sample(study=samples.GENERATED, number=samples.CAMPAIGN, reverse=True))
@requires_study_access
def count_as_before(actor: Actor, study: Study, number: int, *, reverse: bool) -> None:
    """Choose the rule by which a campaign's ratings count, where an upgrade of Foil changed it.

    With `reverse` they count as before the upgrade, and without it by today's rule.
    """
    recounting.count_as_before(find_campaign(study, number), reverse=reverse)
    rule = "as before the upgrade" if reverse else "by the current rule"
    actor.log(f"campaign {number}: count {rule}", study)


@operation(
    Effect.WRITES,
    Sample(
        study=samples.GENERATED, number=samples.CAMPAIGN, text="Agree?", warning="Mind.", seen=1
    ),
)
@requires_study_access
def revise_consent(
    actor: Actor, study: Study, number: int, text: str, warning: str, seen: int
) -> None:
    """Store a new version of a campaign's consent text and warning.

    `seen` is the version that the actor was editing.
    """
    if not text or not warning:
        raise FoilError("Nothing was changed: a field is empty.")
    campaign = find_campaign(study, number)
    if seen != onboarding.consent_text(campaign).version:
        raise FoilError(
            "Not saved: the consent text has changed since you opened this page. "
            f"Your text was:\n{text}"
        )
    lifecycle.revise_consent(campaign, text, warning)
    actor.log(f"campaign {number}: consent", study)


@operation(
    Effect.WRITES,
    Sample(
        study=samples.GENERATED, campaign=samples.CAMPAIGN, item=1, values=["2"], note="", seen=0
    ),
)
@requires_study_access
def adjudicate(
    actor: Actor,
    study: Study,
    campaign: Campaign,
    item: Item,
    values: list[str],
    note: str,
    seen: int,
    criterion: int = 0,
) -> None:
    """Store a researcher's decision on an item that raters disagree about.

    `criterion` is an index into the rubric's criteria, and `values` are what its form sent. `seen`
    is how many decisions the actor's page showed. If there are more by now, this is refused.
    """
    scales = campaign.rubric.spec.scales
    answer = None
    if criterion < len(scales):
        answer = scales[criterion].from_decision(values, lambda: item.responses)
    if answer is None:
        raise FoilError("That score is not on the rubric's scale.")
    reseating.lock(campaign)
    if seen != adjudication.decisions_on_rubric(campaign, criterion).filter(item=item).count():
        raise FoilError(
            "Not saved: this item has been adjudicated since you opened the page. Look at it again."
        )
    adjudication.decide(campaign, item, answer, note, actor.user, criterion)
    actor.log(f"adjudicated the item {item.key}", study)


def find_campaign(study: Study, number: object) -> Campaign:
    """Return a study's campaign by its number. Refuse one that only holds imported ratings."""
    # The number is compared as text, since it may be anything that was typed.
    campaigns = {str(campaign.pk): campaign for campaign in study.campaigns.all()}
    campaign = campaigns.get(str(number))
    if campaign is None:
        numbers = ", ".join(sorted(campaigns, key=int)) or "none yet"
        raise FoilError(
            f"'{study.name}' has no campaign {number}. It has: {numbers}.",
            code="no_such_campaign",
        )
    if campaign.imported:
        raise FoilError("These ratings were made elsewhere. Open a campaign to collect more.")
    return campaign


def _invite_raters(
    actor: Actor,
    campaign: Campaign,
    added: int,
    count: int,
    request: NewCampaign | CampaignExtension,
) -> OpenedCampaign:
    """Create `count` raters for a campaign, and return the operation's result with their links.

    `added` is the number of items just drawn. In a job the raters get no links yet: see
    `hand_out_links`.
    """
    unlabelled = count - len(request.label)
    labels = request.label + [""] * unlabelled
    expires_at = timezone.now() + timedelta(request.days)
    raters: list[Rater] = []
    links: list[str] = []

    def invite(some_labels: Sequence[str]) -> None:
        """Store a rater for each of these labels."""
        for label in some_labels:
            rater = campaign.raters.create(label=label, link_expires_at=expires_at)
            raters.append(rater)
            if not actor.job:
                links.append(invitations.new_link_until(rater, expires_at))

    database.in_short_transactions(labels, invite)
    return OpenedCampaign(
        campaign=campaign.pk,
        items=campaign.size,
        added=added,
        raters=campaign.raters_per_item,
        masked=bool(campaign.masked_terms),
        invitations=links,
        pseudonyms=[rater.pseudonym for rater in raters],
        notes=[],
        prolific=None if actor.job else _prolific_link(campaign),
        budget=None,
    )


def _prolific_link(campaign: Campaign) -> str | None:
    return invitations.prolific_link(campaign) if campaign.prolific_token else None
