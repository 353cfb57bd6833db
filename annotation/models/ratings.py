from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from annotation.models.campaigns import Campaign, Control, Rater
from generation.models import Item


class Seat(models.Model):
    """Room for one rating. An item has exactly as many seats as it may have raters."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="seats", db_index=False)
    item = models.ForeignKey(Item, models.PROTECT, related_name="+", db_index=False)
    number = models.PositiveSmallIntegerField()
    # Copied from the sample, so that finding a seat reads this table alone.
    group = models.TextField()
    round = models.PositiveIntegerField()
    rater = models.ForeignKey(Rater, models.PROTECT, null=True, related_name="seats", db_index=False)
    # Empty until first taken; zero once given back.
    leased_until = models.FloatField(null=True)
    filled = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "item", "number"], name="one_seat_per_number"),
            models.UniqueConstraint(fields=["campaign", "item", "rater"], name="one_seat_per_rater"),
        ]
        indexes = [
            models.Index(fields=["campaign", "round", "id"], condition=Q(leased_until=None), name="untouched_seats"),
            models.Index(
                fields=["campaign", "round", "id"],
                condition=Q(leased_until__isnull=False, filled=False),
                name="leased_seats",
            ),
        ]


class Turn(models.Model):
    """One showing of an item or a control. The page knows only its number."""

    class State(models.TextChoices):
        OPEN = "open"
        RATED = "rated"
        SKIPPED = "skipped"
        # Its lease ran out and the seat went to someone else.
        LAPSED = "lapsed"

    rater = models.ForeignKey(Rater, models.PROTECT, related_name="turns", db_index=False)
    number = models.PositiveIntegerField()
    item = models.ForeignKey(Item, models.PROTECT, null=True, related_name="+", db_index=False)
    control = models.ForeignKey(Control, models.PROTECT, null=True, related_name="+")
    swapped = models.BooleanField(default=False)
    state = models.CharField(max_length=7, choices=State, default=State.OPEN)
    shown_at = models.FloatField()
    seconds = models.FloatField(default=0)
    score = models.SmallIntegerField(null=True)
    skip_reason = models.TextField(default="")
    flagged = models.BooleanField(default=False)
    comment = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rater", "number"], name="one_turn_per_number")]
        indexes = [models.Index(fields=["rater", "item"], name="turns_by_item")]

    @property
    def is_practice(self) -> bool:
        return self.control is not None and self.control.kind == Control.Kind.PRACTICE


class RatingQuerySet(models.QuerySet["Rating"]):
    def counted(self) -> Self:
        return self.filter(current=True, seated=True, rater__excluded=False)


class Rating(models.Model):
    """Never changed or deleted: a correction is a new row, and nothing cascades into this table."""

    rater = models.ForeignKey(Rater, models.PROTECT, related_name="ratings")
    item = models.ForeignKey(Item, models.PROTECT, related_name="ratings")
    score = models.FloatField()
    current = models.BooleanField(default=True)
    # False for a rating that arrived when the item already had all its raters. It is kept, but not counted.
    seated = models.BooleanField(default=True)
    swapped = models.BooleanField(null=True)
    seconds = models.FloatField(null=True)
    flagged = models.BooleanField(default=False)
    comment = models.TextField(default="")
    created_at = models.DateTimeField(auto_now_add=True)

    objects = RatingQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rater", "item"], condition=Q(current=True), name="one_current_rating"),
        ]


class Adjudication(models.Model):
    """A researcher's decision on an item that raters disagreed on. The latest stands, beside the raw ratings."""

    campaign = models.ForeignKey(Campaign, models.PROTECT, related_name="adjudications")
    item = models.ForeignKey(Item, models.PROTECT, related_name="adjudications")
    score = models.SmallIntegerField()
    note = models.TextField(default="")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
