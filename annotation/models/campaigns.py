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
    study = models.ForeignKey(Study, models.PROTECT, related_name="campaigns")
    rubric = models.ForeignKey(Rubric, models.PROTECT, related_name="+")
    # Holds ratings that were made elsewhere, and has no seats.
    imported = models.BooleanField(default=False)
    is_open = models.BooleanField(default=True)
    # Set by an edit of the study that touches the sample. No item is handed out until a researcher resumes.
    paused = models.BooleanField(default=False)
    seed = models.BigIntegerField(default=0)
    # Each drawing: the last item that existed then, the chance that an undrawn item of each group had, and how
    # many ratings had been seen by then.
    draws = models.JSONField(default=list)
    size = models.PositiveIntegerField(default=0)
    raters_per_item = models.PositiveSmallIntegerField(default=3)
    # The few raters who share the first items, where most items have one seat: their number ("size"), their ids
    # ("raters") and the last round that is theirs ("last_round").
    panel = models.JSONField(default=dict)
    limit_per_rater = models.PositiveIntegerField(null=True)
    lease_seconds = models.PositiveIntegerField(default=1200)
    masked_terms = models.JSONField(default=list)
    # The rest of a `Mask`. Empty for a campaign of format 1, whose raters must go on seeing the same text.
    masking = models.JSONField(default=dict)
    guidelines = models.TextField(default="")
    questionnaire = models.JSONField(default=list)
    pass_mark = models.FloatField(default=0)
    # One attention check falls somewhere in each run of this many items.
    check_every = models.PositiveSmallIntegerField(null=True)
    failed_checks_allowed = models.PositiveSmallIntegerField(null=True)
    # Completion codes for "done", "no_consent" and "failed"; empty for a campaign that is not on Prolific.
    prolific_codes = models.JSONField(default=dict)
    prolific_token = models.CharField(max_length=64, default="")
    # What today's counting rule changed in a campaign of format 1. Null until that rule has been applied.
    recount = models.JSONField(null=True, default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    @property
    def is_running(self) -> bool:
        return self.is_open and not self.paused

    @property
    def state(self) -> str:
        return (
            "imported"
            if self.imported
            else "open"
            if self.is_running
            else "paused"
            if self.is_open
            else "closed"
        )

    @property
    def text_variant(self) -> str:
        """Names the form in which raters saw the text, so that verdicts on that same form can be found."""
        if not self.masked_terms:
            return ""
        terms = sorted(self.masked_terms)
        return (
            f"masked:{content_key('terms', [terms, self.masking] if self.masking else terms)[:8]}"
        )

    @property
    def mask(self) -> Mask:
        return Mask(self.masked_terms, **(self.masking or {"version": 1}))

    def shown(self, question: str, replies: Sequence[str]) -> tuple[str, list[str]]:
        return (
            self.mask.shown(question, replies) if self.masked_terms else (question, list(replies))
        )

    def as_shown(self, text: str) -> str:
        return self.shown("", [text])[1][0]

    def chance_of(self, item_id: int, group: str) -> float:
        missed = 1.0
        for draw in self.draws:
            missed *= 1 - draw["chances"].get(group, 0) if item_id <= draw["last_item"] else 1
        return 1 - missed


class ConsentText(models.Model):
    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="consent_texts")
    version = models.PositiveSmallIntegerField()
    text = models.TextField()
    warning = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "version"], name="one_text_per_version")
        ]


class Sampled(Staged):
    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="sample", db_index=False)
    item = models.ForeignKey(Item, models.PROTECT, related_name="sampled")
    group = models.TextField()
    # Items are served round by round, and a round holds at most one item of each group.
    round = models.PositiveIntegerField()
    probability = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "item"], name="sampled_once")]


class OutdatedItem(models.Model):
    """A sampled item that the study's current revision no longer holds."""

    item = models.OneToOneField(Item, models.CASCADE, related_name="+")


class Control(Answered):
    """An item with a known score: practice, or an attention check. Never part of any statistic."""

    class Kind(models.TextChoices):
        PRACTICE = "practice"
        CHECK = "check"

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="controls")
    kind = models.CharField(max_length=8, choices=Kind)
    question = models.TextField()
    responses = models.JSONField()
    score = models.SmallIntegerField(null=True)
    feedback = models.TextField(default="")
    # A check that says outright which score to give.
    instructed = models.BooleanField(default=False)

    @property
    def shown(self) -> list[str]:
        return [
            own if isinstance(own, str) else Transcript(Utterance(**each) for each in own)
            for own in self.responses
        ]


def new_handle() -> str:
    return secrets.token_hex(6)


# A name that came from an export is a pseudonym already, and is kept.
_PSEUDONYM = re.compile(r"rater-[0-9a-f]{12}")
# Such as "2", "B" or "annotator 2". Another file may have numbered other people in the same way.
_NUMBERED = re.compile(r"[A-Za-z]|(?!rater-[0-9a-f]{12})[A-Za-z _#-]*[0-9]{1,3}")


class Rater(Staged):
    """One person's place in one campaign. They come by an account, an invitation link or Prolific."""

    class Standing(models.TextChoices):
        ACTIVE = "active"
        NO_CONSENT = "no_consent"
        FAILED_PRACTICE = "failed_practice"
        FAILED_CHECKS = "failed_checks"

    campaign = models.ForeignKey(Campaign, models.PROTECT, related_name="raters")
    # Names the place in addresses without saying whose it is.
    handle = models.CharField(max_length=12, unique=True, default=new_handle)
    # The pseudonym that all of a person's places in the study share. Empty while they have only one.
    person = models.CharField(max_length=18, default="")
    # Twins are one person's places on the same rubric and the same form of the text. They share this number.
    twin_key = models.BigIntegerField(null=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="raters"
    )
    imported_name = models.TextField(default="")
    # The team's own note of who got the link.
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
    answers = models.JSONField(null=True)
    read_guidelines = models.BooleanField(default=False)
    # Set once every step before rating is passed, and cleared by a new consent text.
    ready = models.BooleanField(default=False)
    last_turn = models.PositiveIntegerField(default=0)
    # Practice takes the first turns.
    practised = models.PositiveSmallIntegerField(default=0)
    # Items rated. Practice and attention checks are not among them.
    answered = models.PositiveIntegerField(default=0)
    # For a Prolific participant: how many items they were promised, until when, and when they got the code.
    place = models.PositiveIntegerField(null=True)
    place_until = models.FloatField(null=True)
    finished_at = models.DateTimeField(null=True)
    # No untouched seat before this round is open to the rater, so the search starts here.
    from_round = models.PositiveIntegerField(default=0)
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
        """Save the row. A new one is first joined to the same person's other places in the study."""
        is_named = self.imported_name and not _NUMBERED.fullmatch(self.imported_name)
        if not self._state.adding or not (self.user_id or self.prolific_id or is_named):
            super().save(*args, **kwargs)
            return
        with transaction.atomic():
            self._join_other_places()
            super().save(*args, **kwargs)

    def _join_other_places(self) -> None:
        campaigns = Campaign.objects.filter(study=self.campaign.study_id).order_by("id")
        other_campaigns = campaigns.exclude(pk=self.campaign_id)
        if not other_campaigns.exists():
            return
        if not self.imported_name:
            # Without a lock, two places that are added at once would not see each other.
            campaigns.select_for_update(no_key=True).values("id").first()
        same_person = Rater.objects.filter(self._is_same_person(), campaign__in=other_campaigns)
        first = same_person.order_by("id").first()
        if first is None:
            return
        self.person = first.pseudonym
        Rater.objects.filter(pk=first.pk).update(person=self.person)

        places = Rater.objects.filter(person=self.person, campaign__in=campaigns)
        on_the_rubric = places.filter(campaign__rubric=self.campaign.rubric_id).select_related(
            "campaign"
        )
        for place in on_the_rubric.order_by("id"):
            if place.campaign.text_variant == self.campaign.text_variant:
                self.twin_key = place.twin_key or place.pk
                Rater.objects.filter(pk=place.pk).update(twin_key=self.twin_key)
                return

    def _is_same_person(self) -> Q:
        """Match rows that are certainly this person's. A label is not enough: "Room 2" may be several people."""
        if self.user_id:
            return Q(user=self.user_id)
        if self.prolific_id:
            return Q(prolific_id=self.prolific_id)
        same_name = Q(imported_name=self.imported_name)
        if _PSEUDONYM.fullmatch(self.imported_name):
            return (
                same_name
                | Q(person=self.imported_name)
                | Q(handle=self.imported_name.removeprefix("rater-"))
            )
        return same_name

    def places(self) -> models.QuerySet["Rater"]:
        """Return all of this person's places in the study, including this one."""
        if not self.person:
            return Rater.objects.filter(pk=self.pk)
        return Rater.objects.filter(
            person=self.person, campaign__study=self.campaign.study_id
        ).order_by("id")

    @property
    def pseudonym(self) -> str:
        """The only name by which a person leaves Foil. It is the same in all of a study's campaigns."""
        if self.person:
            return self.person
        return (
            self.imported_name
            if _PSEUDONYM.fullmatch(self.imported_name)
            else f"rater-{self.handle}"
        )

    @property
    def known_as(self) -> set[str]:
        """The names that a file of ratings may have for them. Earlier exports had a pseudonym for each place."""
        return {self.pseudonym, f"rater-{self.handle}", self.imported_name} - {""}

    @property
    def identities(self) -> list[str]:
        """Who the rater is. Only admins are shown this."""
        return list(
            filter(
                None,
                (
                    self.user.get_username() if self.user else "",
                    self.prolific_id,
                    self.imported_name,
                ),
            )
        )

    @property
    def is_stopped(self) -> bool:
        return self.excluded or self.standing != self.Standing.ACTIVE

    @property
    def share(self) -> int | None:
        """The most items that they may rate."""
        return self.campaign.limit_per_rater if self.place is None else self.place


class Withdrawal(models.Model):
    """Keeps a rater who withdrew from coming back with a file, a link or an account. It leads to no rating."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="+")
    name_hash = models.CharField(max_length=64)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "name_hash"], name="withdrawn_once")
        ]

    @staticmethod
    def hash_of(study_id: int, name: str) -> str:
        return content_key("withdrawal", [study_id, name.casefold()])

    @staticmethod
    def name_of_account(username: str) -> str:
        """Return the name to remember for an account, which is not that of an imported rater who is spelt alike."""
        return f"account:{username}"

    @classmethod
    def is_recorded(cls, study_id: int, name: str) -> bool:
        return cls.objects.filter(study=study_id, name_hash=cls.hash_of(study_id, name)).exists()


class Consent(models.Model):
    rater = models.ForeignKey(Rater, models.CASCADE, related_name="consents")
    text = models.ForeignKey(ConsentText, models.PROTECT, related_name="+")
    given_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rater", "text"], name="one_consent_per_text")
        ]
