"""The tables that rating fills: seats, the screens that raters saw, ratings and adjudications.

A "control" is a practice item or an attention check, whose right answer is known. A rater "leases"
a seat while its item is on their screen. A `Staged` or `Sweepable` row can be written as part of a
large change, and is deleted if that change is abandoned.
"""

from typing import Any, Self

from django.conf import settings
from django.db import models
from django.db.models import Count, F, Q

from annotation.models import counting
from annotation.models.answers import Answered
from annotation.models.campaigns import Campaign, Control, Rater
from generation.models import Item
from generation.models.stages import Staged, Sweepable, VisibleRows


class Seat(Staged):
    """Room for one rating. An item has exactly as many seats as it may have raters."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="seats", db_index=False)
    item = models.ForeignKey(Item, models.PROTECT, related_name="+")
    # Counts the item's seats, from 0.
    number = models.PositiveSmallIntegerField()
    # The item's group, and the round in which it is served. They are copied from the sample, so
    # that finding a seat reads this table alone.
    group = models.TextField()
    round = models.PositiveIntegerField()
    rater = models.ForeignKey(
        Rater, models.PROTECT, null=True, related_name="seats", db_index=False
    )
    # When the lease ends, in Unix time. Null until first taken, and zero once given back.
    leased_until = models.FloatField(null=True)
    filled = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["campaign", "item", "number"], name="one_seat_per_number"
            ),
            models.UniqueConstraint(
                fields=["campaign", "item", "rater"], name="one_seat_per_rater"
            ),
        ]
        indexes = [
            models.Index(
                fields=["campaign", "round", "id"],
                condition=Q(leased_until=None),
                name="untouched_seats",
            ),
            models.Index(
                fields=["campaign", "round", "id"],
                condition=Q(leased_until__isnull=False, filled=False),
                name="leased_seats",
            ),
            models.Index(fields=["rater"], condition=Q(rater__isnull=False), name="seats_by_rater"),
        ]


class Turn(Answered, Sweepable):
    """One screen of a rater's: an item or a control as it was shown, with the answer to it.

    It has nothing to do with a turn of a conversation, and variables that hold one are called
    `screen`. The class keeps its name because backups label its rows by it.

    The rater's page knows only the screen's number, and never which item it shows.
    """

    # The `first_score` of a failed attention check whose answer is not a single number.
    MISSED = -1
    # Selects the answered attention checks that were passed. See `first_score`.
    PASSED = Q(first_score=F("control__score")) | Q(first_score=None, control__score=None)

    class State(models.TextChoices):
        """What has become of a screen. It is open until it is answered."""

        OPEN = "open"
        RATED = "rated"
        SKIPPED = "skipped"
        # Its lease ran out and the seat went to someone else.
        LAPSED = "lapsed"

    rater = models.ForeignKey(Rater, models.PROTECT, related_name="turns", db_index=False)
    number = models.PositiveIntegerField()
    item = models.ForeignKey(Item, models.PROTECT, null=True, related_name="+")
    control = models.ForeignKey(Control, models.PROTECT, null=True, related_name="+")
    # Whether a pair's second response was shown first.
    swapped = models.BooleanField(default=False)
    state = models.CharField(max_length=7, choices=State, default=State.OPEN)
    shown_at = models.FloatField()
    seconds = models.FloatField(default=0)
    score = models.SmallIntegerField(null=True)
    # An attention check is marked by this, though it can be corrected like any item. It is the
    # control's `score` if the answers were right, and else the wrong number or MISSED.
    first_score = models.SmallIntegerField(null=True)
    # How often it was answered. A page sends back the count that it saw, which reveals a stale tab.
    changes = models.PositiveIntegerField(default=0)
    skip_reason = models.TextField(default="")
    flagged = models.BooleanField(default=False)
    comment = models.TextField(default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["rater", "number"], name="one_turn_per_number")
        ]
        indexes = [models.Index(fields=["rater", "item"], name="turns_by_item")]

    @property
    def is_practice(self) -> bool:
        """Whether the screen shows a practice item."""
        return self.control is not None and self.control.kind == Control.Kind.PRACTICE


class RatingQuerySet(models.QuerySet["Rating"]):
    """Ratings, with filters that apply the counting rule."""

    def counted(self) -> Self:
        """Keep the ratings that count."""
        return self.exclude(counting.any_of(counting.reasons()))

    def set_aside(self) -> Self:
        """Keep the ratings that do not count."""
        return self.filter(counting.any_of(counting.reasons()))

    def repeated(self) -> Self:
        """Keep the ratings that the same person's rating in another campaign replaces."""
        return self.filter(counting.reasons()[counting.SetAside.REPEATED])

    def waiting_for_a_seat(self) -> Self:
        """Keep the ratings that have no seat, and would be given one if it came free."""
        # An outdated item keeps its seats, so that undoing the edit restores the count.
        ignored = (counting.SetAside.FULL, counting.SetAside.OUTDATED)
        is_set_aside_anyway = counting.any_of(counting.reasons(), but=ignored)
        return self.filter(seated=False).exclude(is_set_aside_anyway)

    def with_why(self) -> models.QuerySet[Any]:
        """Add `why`, the reason for which a rating is set aside. It is empty if it counts."""
        return self.annotate(why=counting.first_of(counting.reasons()))

    def tally(self) -> dict[counting.SetAside, int]:
        """Count the ratings that are set aside, for each reason.

        Corrected ratings are left out, since their corrections take their place.
        """
        reasons = self.set_aside().with_why().order_by().values_list("why")
        counts = dict(reasons.annotate(Count("id")))
        counts.pop(counting.SetAside.CORRECTED, None)
        return {reason: counts[reason] for reason in counting.SetAside if reason in counts}


RatingManager = VisibleRows.from_queryset(RatingQuerySet)


class Rating(Answered, Sweepable):
    """One rater's answers on one item.

    They are never changed or deleted: a correction is a new row, and nothing cascades into this
    table.
    """

    rater = models.ForeignKey(Rater, models.PROTECT, related_name="ratings")
    item = models.ForeignKey(Item, models.PROTECT, related_name="ratings")
    score = models.FloatField(null=True)
    score_holds_fractions = True
    # False once a correction has replaced it.
    current = models.BooleanField(default=True)
    # Whether it fills one of its item's seats.
    seated = models.BooleanField(default=True)
    # Why it is held back from counting, or empty if it is not.
    held = models.CharField(max_length=9, choices=counting.Held, default="")
    # Whether a pair's second response was shown first. Null if an import did not say.
    swapped = models.BooleanField(null=True)
    seconds = models.FloatField(null=True)
    flagged = models.BooleanField(default=False)
    comment = models.TextField(default="")
    created_at = models.DateTimeField(auto_now_add=True)

    objects = RatingManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["rater", "item"], condition=Q(current=True), name="one_current_rating"
            ),
        ]


class Adjudication(Answered, Sweepable):
    """A researcher's decision on an item that raters disagreed on.

    The latest decision stands, beside the raw ratings.
    """

    campaign = models.ForeignKey(Campaign, models.PROTECT, related_name="adjudications")
    item = models.ForeignKey(Item, models.PROTECT, related_name="adjudications")
    # An index into the rubric's criteria. The row's only answer is on that one.
    criterion = models.PositiveSmallIntegerField(default=0)
    score = models.SmallIntegerField(null=True)
    note = models.TextField(default="")
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    # Names the author in exports.
    pseudonym = models.CharField(max_length=40, default="")
    created_at = models.DateTimeField(auto_now_add=True)
