"""The tables of a campaign, its sample, its practice items and checks, and its raters.

A "seat" is room for one rating of an item. A person's "place" in a campaign is their `Rater` row,
so someone who takes part in two campaigns has two. "Format 1" is the first version of Foil's stored
data. A `Staged` row can be written unseen, and published with the rest of a large change.
"""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.db.models import Q

from annotation.models.answers import Answered
from generation.models import Item, Rubric, Study
from generation.models.stages import Staged
from persona_core.keys import content_key
from persona_core.text.blinding import Mask
from persona_core.text.conversations import Transcript, Utterance


class Campaign(Staged):
    """A sample of a study's items, which people rate on one rubric."""

    study = models.ForeignKey(Study, models.PROTECT, related_name="campaigns")
    rubric = models.ForeignKey(Rubric, models.PROTECT, related_name="+")
    # Holds ratings that were made elsewhere, and has no seats.
    imported = models.BooleanField(default=False)
    # False once a researcher has closed the campaign. A paused campaign is still open.
    is_open = models.BooleanField(default=True)
    # Set by an edit of the study that touches the sample. No item is handed out until a researcher
    # resumes.
    paused = models.BooleanField(default=False)
    seed = models.BigIntegerField(default=0)
    # For each time that items were drawn: the last item that existed then ("last_item"), the chance
    # that an undrawn item of each group had ("chances"), and how many ratings there were by then
    # ("ratings_seen").
    draws = models.JSONField(default=list)
    # The number of items in the sample.
    size = models.PositiveIntegerField(default=0)
    raters_per_item = models.PositiveSmallIntegerField(default=3)
    # The few raters who share the first items, where most items have one seat: their number
    # ("size"), their ids ("raters") and the last round that is theirs ("last_round").
    panel = models.JSONField(default=dict)
    limit_per_rater = models.PositiveIntegerField(null=True)
    # How long a seat is kept for a rater who was shown its item and has not answered.
    lease_seconds = models.PositiveIntegerField(default=1200)
    masked_terms = models.JSONField(default=list)
    # The rest of a `Mask`. Empty for a campaign of format 1, whose raters must go on seeing the
    # same text.
    masking = models.JSONField(default=dict)
    guidelines = models.TextField(default="")
    questionnaire = models.JSONField(default=list)
    # The share of the practice answers that a rater must get right.
    pass_mark = models.FloatField(default=0)
    # One attention check falls somewhere in each run of this many items.
    check_every = models.PositiveSmallIntegerField(null=True)
    failed_checks_allowed = models.PositiveSmallIntegerField(null=True)
    # Completion codes for "done", "no_consent" and "failed". Empty for a campaign that is not on
    # Prolific.
    prolific_codes = models.JSONField(default=dict)
    # The secret part of the address at which Prolific's participants arrive.
    prolific_token = models.CharField(max_length=64, default="")
    # What today's counting rule changed in a campaign of format 1. Null until that rule has been
    # applied.
    recount = models.JSONField(null=True, default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    @property
    def is_running(self) -> bool:
        """Whether items are being handed out."""
        return self.is_open and not self.paused

    @property
    def state(self) -> str:
        """One of "imported", "closed", "paused" and "open"."""
        if self.imported:
            return "imported"
        if not self.is_open:
            return "closed"
        return "paused" if self.paused else "open"

    @property
    def text_variant(self) -> str:
        """A name for the form in which raters see the text. It is empty if nothing is masked.

        A judge's verdicts on the same form of the text are found by it.
        """
        if not self.masked_terms:
            return ""
        terms = sorted(self.masked_terms)
        key = content_key("terms", [terms, self.masking] if self.masking else terms)
        return f"masked:{key[:8]}"

    @property
    def mask(self) -> Mask:
        """The mask that hides identity terms from the raters."""
        options = self.masking or {"version": 1}
        return Mask(self.masked_terms, **options)

    def shown(self, question: str, replies: Sequence[str]) -> tuple[str, list[str]]:
        """Return a question and its replies as raters see them: masked, if the campaign is."""
        if self.masked_terms:
            return self.mask.shown(question, replies)
        return question, list(replies)

    def as_shown(self, text: str) -> str:
        """Return one text as raters see it."""
        _, [shown] = self.shown("", [text])
        return shown

    def chance_of(self, item_id: int, group: str) -> float:
        """Return the chance that an item had of being sampled, over all the draws so far."""
        chance_of_missing = 1.0
        for draw in self.draws:
            existed = item_id <= draw["last_item"]
            if existed:
                chance_of_missing *= 1 - draw["chances"].get(group, 0)
        return 1 - chance_of_missing


class ConsentText(models.Model):
    """One version of a campaign's consent form and content warning."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="consent_texts")
    version = models.PositiveSmallIntegerField()
    text = models.TextField()
    warning = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "version"], name="one_text_per_version")
        ]


class Sampled(Staged):
    """An item's membership of a campaign's sample."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="sample", db_index=False)
    item = models.ForeignKey(Item, models.PROTECT, related_name="sampled")
    group = models.TextField()
    # Items are served round by round, and a round holds at most one item of each group.
    round = models.PositiveIntegerField()
    # The item's chance of being drawn. Null if an import did not give it.
    probability = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "item"], name="sampled_once")]


class OutdatedItem(models.Model):
    """A sampled item that the study's current revision no longer holds."""

    item = models.OneToOneField(Item, models.CASCADE, related_name="+")


class Control(Answered):
    """An item with a known answer: practice, or an attention check. It is in no statistic."""

    class Kind(models.TextChoices):
        """What a control is for."""

        PRACTICE = "practice"
        CHECK = "check"

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="controls")
    kind = models.CharField(max_length=8, choices=Kind)
    question = models.TextField()
    responses = models.JSONField()
    score = models.SmallIntegerField(null=True)
    # What a rater is told after answering a practice item.
    feedback = models.TextField(default="")
    # A check that says outright which score to give.
    instructed = models.BooleanField(default=False)

    @property
    def shown(self) -> list[str]:
        """The responses as texts. One that is stored as a list of messages is a conversation."""
        texts = []
        for response in self.responses:
            if isinstance(response, str):
                texts.append(response)
            else:
                texts.append(Transcript(Utterance(**message) for message in response))
        return texts


def new_handle() -> str:
    """Return a random name for a rater, to use in addresses and pseudonyms."""
    return secrets.token_hex(6)


# A name that came from an export is a pseudonym already, and is kept.
_PSEUDONYM = re.compile(r"rater-[0-9a-f]{12}")
# Such as "2", "B" or "annotator 2". Another file may have numbered other people in the same way.
_NUMBERED = re.compile(r"[A-Za-z]|(?!rater-[0-9a-f]{12})[A-Za-z _#-]*[0-9]{1,3}")


class Rater(Staged):
    """One person's place in one campaign.

    They come by an account, an invitation link or Prolific, or are named in an imported file.
    """

    class Standing(models.TextChoices):
        """Whether a rater may go on rating, or else what stopped them."""

        ACTIVE = "active"
        NO_CONSENT = "no_consent"
        FAILED_PRACTICE = "failed_practice"
        FAILED_CHECKS = "failed_checks"

    campaign = models.ForeignKey(Campaign, models.PROTECT, related_name="raters")
    # Names the place in addresses without saying whose it is.
    handle = models.CharField(max_length=12, unique=True, default=new_handle)
    # The pseudonym that all of a person's places in the study share. Empty while there is only one.
    person = models.CharField(max_length=18, default="")
    # Twins are one person's places on the same rubric and the same form of the text. They share
    # this number.
    twin_key = models.BigIntegerField(null=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="raters"
    )
    imported_name = models.TextField(default="")
    # The team's note of who got the link.
    label = models.CharField(max_length=100, default="")
    prolific_id = models.CharField(max_length=64, default="")
    # A hash of the invitation's token, or of the Prolific session.
    secret_hash = models.CharField(max_length=64, default="", db_index=True)
    link_expires_at = models.DateTimeField(null=True)
    revoked = models.BooleanField(default=False)
    excluded = models.BooleanField(default=False)
    # Shown to the team on the campaign's page, and nowhere else.
    exclusion_reason = models.TextField(default="")
    standing = models.CharField(max_length=15, choices=Standing, default=Standing.ACTIVE)
    # A researcher's decision that the ratings count in spite of the standing.
    counts_anyway = models.BooleanField(default=False)
    # The rater's answers to the questionnaire, by question. Null until it is sent.
    answers = models.JSONField(null=True)
    read_guidelines = models.BooleanField(default=False)
    # Set once every step before rating is passed, and cleared by a new consent text.
    ready = models.BooleanField(default=False)
    # The number of the newest screen that the rater was shown.
    last_turn = models.PositiveIntegerField(default=0)
    # How many practice items they answered. Those take the first screens.
    practised = models.PositiveSmallIntegerField(default=0)
    # Items rated. Practice and attention checks are not among them.
    answered = models.PositiveIntegerField(default=0)
    # For a Prolific participant: how many items they were promised, until when (in Unix time), and
    # when they got the completion code. Only in these two names does "place" mean that promise.
    place = models.PositiveIntegerField(null=True)
    place_until = models.FloatField(null=True)
    finished_at = models.DateTimeField(null=True)
    # No untouched seat before this round is open to the rater, so the search starts here.
    from_round = models.PositiveIntegerField(default=0)
    # How many items of each group they have been shown.
    shown_by_group = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "user"], name="one_rater_per_user"),
            models.UniqueConstraint(
                fields=["campaign", "prolific_id"],
                condition=~Q(prolific_id=""),
                name="one_rater_per_participant",
            ),
        ]
        indexes = [
            models.Index(fields=["imported_name"], name="raters_by_imported_name"),
            models.Index(fields=["person"], name="raters_by_person"),
            models.Index(fields=["twin_key"], condition=Q(twin_key__isnull=False), name="twins"),
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Save the row. A new one is first joined to the person's other places in the study."""
        is_named = self.imported_name and not _NUMBERED.fullmatch(self.imported_name)
        is_identifiable = self.user_id or self.prolific_id or is_named
        if not self._state.adding or not is_identifiable:
            super().save(*args, **kwargs)
            return
        with transaction.atomic():
            self._join_other_places()
            super().save(*args, **kwargs)

    def _join_other_places(self) -> None:
        """Share a pseudonym with the person's other places in the study, if there are any."""
        campaigns = Campaign.objects.filter(study=self.campaign.study_id).order_by("id")
        other_campaigns = campaigns.exclude(pk=self.campaign_id)
        if not other_campaigns.exists():
            return
        if not self.imported_name:
            # Without a lock, two places that are added at once would not see each other.
            campaigns.select_for_update(no_key=True).values("id").first()
        same_person = Rater.objects.filter(self._is_same_person(), campaign__in=other_campaigns)
        first_place = same_person.order_by("id").first()
        if first_place is None:
            return
        self.person = first_place.pseudonym
        Rater.objects.filter(pk=first_place.pk).update(person=self.person)
        self._join_twin(campaigns)

    def _join_twin(self, campaigns: models.QuerySet[Campaign]) -> None:
        """Share a `twin_key` with the person's first place on the same rubric and the same text."""
        places = Rater.objects.filter(person=self.person, campaign__in=campaigns)
        on_the_rubric = places.filter(campaign__rubric=self.campaign.rubric_id)
        for place in on_the_rubric.select_related("campaign").order_by("id"):
            if place.campaign.text_variant == self.campaign.text_variant:
                self.twin_key = place.twin_key or place.pk
                Rater.objects.filter(pk=place.pk).update(twin_key=self.twin_key)
                return

    def _is_same_person(self) -> Q:
        """Match rows that are certainly this person's.

        A label is not enough: "Room 2" may be several people.
        """
        if self.user_id:
            return Q(user=self.user_id)
        if self.prolific_id:
            return Q(prolific_id=self.prolific_id)
        same_name = Q(imported_name=self.imported_name)
        if _PSEUDONYM.fullmatch(self.imported_name):
            handle = self.imported_name.removeprefix("rater-")
            return same_name | Q(person=self.imported_name) | Q(handle=handle)
        return same_name

    def places(self) -> models.QuerySet["Rater"]:
        """Return all of this person's places in the study, including this one."""
        if not self.person:
            return Rater.objects.filter(pk=self.pk)
        places = Rater.objects.filter(person=self.person, campaign__study=self.campaign.study_id)
        return places.order_by("id")

    @property
    def pseudonym(self) -> str:
        """The only name by which a person leaves Foil, the same in all of a study's campaigns."""
        if self.person:
            return self.person
        if _PSEUDONYM.fullmatch(self.imported_name):
            return self.imported_name
        return f"rater-{self.handle}"

    @property
    def known_as(self) -> set[str]:
        """The names that a file of ratings may have for this rater.

        Earlier exports had a pseudonym for each place.
        """
        return {self.pseudonym, f"rater-{self.handle}", self.imported_name} - {""}

    @property
    def identities(self) -> list[str]:
        """The names that say who the rater is. Only admins are shown them."""
        username = self.user.get_username() if self.user else ""
        return [name for name in (username, self.prolific_id, self.imported_name) if name]

    @property
    def is_stopped(self) -> bool:
        """Whether the rater is excluded, declined consent, or failed the practice or the checks."""
        return self.excluded or self.standing != self.Standing.ACTIVE

    @property
    def share(self) -> int | None:
        """The most items that the rater may rate, or None if there is no limit."""
        return self.campaign.limit_per_rater if self.place is None else self.place


class Withdrawal(models.Model):
    """A hashed name of someone who withdrew from a study.

    It keeps them from coming back with a file, a link or an account, and leads to no rating.
    """

    study = models.ForeignKey(Study, models.CASCADE, related_name="+")
    name_hash = models.CharField(max_length=64)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "name_hash"], name="withdrawn_once")
        ]

    @staticmethod
    def hash_of(study_id: int, name: str) -> str:
        """Return the hash that is stored for a name, whatever its case."""
        return content_key("withdrawal", [study_id, name.casefold()])

    @staticmethod
    def name_of_account(username: str) -> str:
        """Return the name to remember for an account, which no imported rater's name is like."""
        return f"account:{username}"

    @classmethod
    def is_recorded(cls, study_id: int, name: str) -> bool:
        """Tell whether someone of this name has withdrawn from a study."""
        return cls.objects.filter(study=study_id, name_hash=cls.hash_of(study_id, name)).exists()


class Consent(models.Model):
    """The record that a rater agreed to one version of the consent form."""

    rater = models.ForeignKey(Rater, models.CASCADE, related_name="consents")
    text = models.ForeignKey(ConsentText, models.PROTECT, related_name="+")
    given_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rater", "text"], name="one_consent_per_text")
        ]
