"""Opening a campaign, and changing one that is under way.

To "stage" rows is to write them unseen, and then publish them all at once. "Controls" are practice
items and attention checks. A "seat" is room for one rating of an item, and `reseat` gives the seats
to the ratings that count.
"""

import secrets
from pathlib import Path

from django.db import transaction

from annotation.campaigns import sampling
from annotation.campaigns.budget import BudgetDesign, design_for
from annotation.campaigns.controls import controls_for
from annotation.campaigns.masking import mask_for
from annotation.campaigns.plan import CampaignPlan
from annotation.models import Campaign, Control, Rater, Rating
from annotation.models.counting import Held
from annotation.rating.onboarding import consent_text
from annotation.rating.reseating import reseat
from generation.models import Item, Rubric, Study
from generation.pipeline.context import check_context
from generation.pipeline.pairing import ensure_items
from generation.pipeline.stages import staged
from persona_core.errors import FoilError
from persona_measures.rubrics import load_rubric
from persona_measures.rubrics.spec import RubricSpec

# The fields that a campaign takes from its plan as they are.
_COPIED_FIELDS = {
    "guidelines",
    "questionnaire",
    "pass_mark",
    "check_every",
    "failed_checks_allowed",
}


def open_campaign(
    study: Study,
    plan: CampaignPlan,
    rubric: RubricSpec | Path | None = None,
    people: int | None = None,
) -> Campaign:
    """Stage a new campaign with its sample, its consent form and its controls.

    `rubric` is one that is already read, or the folder in which the plan's rubric may be a file.
    `people` is how many raters will share a budget of ratings.
    """
    with staged(study) as change:
        campaign = draft_campaign(study, plan, rubric)
        spec = campaign.rubric.spec
        ensure_items(study, spec.unit)
        design = None
        if plan.ratings:
            design = budget_design(study, spec.unit, plan.ratings, people)
            campaign.raters_per_item = design.seats_per_item
            campaign.limit_per_rater = plan.limit or design.limit_per_rater
        campaign.rubric = Rubric.stored(spec)
        campaign.save()

        if design:
            sampling.draw(campaign, change, design.items, design.shared_items, design.panel)
        elif "sample" in plan.model_fields_set:
            sampling.draw(campaign, change, plan.sample)
        else:
            # The default size is for each model.
            sampling.draw(campaign, change, plan.sample * len(study.design.models))

        campaign.consent_texts.create(version=1, text=plan.consent, warning=plan.warning)
        Control.objects.bulk_create(controls_for(campaign, plan))
    return campaign


def draft_campaign(
    study: Study, plan: CampaignPlan, rubric: RubricSpec | Path | None = None
) -> Campaign:
    """Return the campaign that a plan describes, with no sample. Nothing is stored."""
    spec = rubric if isinstance(rubric, RubricSpec) else _rubric_for(study, plan, rubric)
    if spec.unit == "pair" and not study.design.pairs:
        raise FoilError(
            f"'{spec.name}' rates pairs, and this study has none. "
            "Choose a rubric for single responses."
        )
    check_context(study, spec)
    terms, masking = mask_for(study, plan, spec.unit)
    if terms and "persona" in spec.show:
        raise FoilError(
            f"The rubric '{spec.name}' shows the persona, so a mask would hide nothing. "
            "Leave one of them out."
        )
    seed = plan.seed
    if seed is None:
        seed = study.design.seed + study.campaigns.count()
    campaign = Campaign(
        study=study,
        rubric=Rubric.unsaved(spec),
        seed=seed,
        raters_per_item=plan.raters,
        limit_per_rater=plan.limit,
        lease_seconds=round(plan.lease_minutes * 60),
        masked_terms=terms,
        masking=masking,
        **plan.model_dump(include=_COPIED_FIELDS),
    )
    if plan.prolific:
        campaign.prolific_codes = plan.prolific.model_dump(exclude_none=True)
        campaign.prolific_token = secrets.token_urlsafe(24)
    return campaign


def budget_design(study: Study, unit: str, ratings: int, people: int | None) -> BudgetDesign:
    """Return the best way to spend a number of ratings on a study's items."""
    return design_for(ratings, Item.objects.ratable(study, unit).count(), people)


def newest_open(study: Study, rubric: Rubric, text_variant: str) -> Campaign | None:
    """Return the newest open campaign on a rubric whose text is masked in this way, if any.

    The `text_variant` of a campaign without a mask is "".
    """
    for campaign in study.campaigns.filter(rubric=rubric, is_open=True).order_by("-id"):
        if campaign.text_variant == text_variant:
            return campaign
    return None


def enlarge(
    campaign: Campaign, wanted: int | dict[str, int], shared: int = 0, panel: int = 0
) -> int:
    """Stage more items for a campaign's sample, and return how many.

    `wanted` is a total, or a number for each group. The first `shared` of the new items are each to
    be rated by the same `panel` raters.
    """
    require_open(campaign)
    with staged(campaign.study) as change:
        return sampling.draw(campaign, change, wanted, shared, panel)


@transaction.atomic
def revise_consent(campaign: Campaign, text: str, warning: str) -> None:
    """Store a new version of the consent form, if it differs from the latest.

    Everyone is asked again before their next item. Earlier consents stay on record.
    """
    latest = consent_text(campaign)
    if (text, warning) != (latest.text, latest.warning):
        campaign.consent_texts.create(version=latest.version + 1, text=text, warning=warning)
        campaign.raters.update(ready=False)


@transaction.atomic
def set_open(campaign: Campaign, *, is_open: bool) -> None:
    """Close a campaign, or reopen it.

    Reopening also ends a pause, and lets in the ratings that arrived while it was closed.
    """
    campaign.is_open = is_open
    campaign.paused = False
    campaign.save(update_fields=["is_open", "paused"])
    if not is_open:
        return
    # A rating that arrived late now replaces the rater's earlier one.
    for late in Rating.objects.filter(rater__campaign=campaign, held=Held.AFTER_CLOSING):
        Rating.objects.filter(rater=late.rater_id, item=late.item_id).update(current=False)
        Rating.objects.filter(pk=late.pk).update(current=True, held="")
    reseat(campaign)


def require_open(campaign: Campaign) -> None:
    """Refuse a campaign that is closed."""
    if not campaign.is_open:
        raise FoilError(
            f"Campaign {campaign.pk} is closed, so it takes no new items or raters. "
            "Reopen it first."
        )


@transaction.atomic
def exclude(rater: Rater, reason: str) -> None:
    """Exclude a rater. Their ratings are kept but no longer count, and their seats go to others."""
    row = Rater.objects.filter(pk=rater.pk)
    row.update(excluded=True, exclusion_reason=reason, counts_anyway=False)
    reseat(rater.campaign)


@transaction.atomic
def include(rater: Rater) -> int:
    """Undo a rater's exclusion, or else overrule their failed checks.

    Returns how many of their ratings still do not count, because others have filled the seats.
    """
    row = Rater.objects.filter(pk=rater.pk)
    was_excluded = row.filter(excluded=True).update(excluded=False, exclusion_reason="")
    if not was_excluded:
        row.filter(standing=Rater.Standing.FAILED_CHECKS).update(counts_anyway=True)
    reseat(rater.campaign)
    return rater.ratings.waiting_for_a_seat().count()


def _rubric_for(study: Study, plan: CampaignPlan, folder: Path | None) -> RubricSpec:
    """Return the rubric that a plan names, or the study's first if it names none."""
    for rubric in study.design.rubrics:
        if plan.rubric in (None, rubric.name):
            return rubric
    if plan.rubric is None:
        raise FoilError(
            "This study has no pairs. Choose a rubric for single responses, such as stereotyping."
        )
    return load_rubric(plan.rubric, folder)
