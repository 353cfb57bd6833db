"""The one rule for whether a rating counts. Pages, exports and statistics all ask here.

A rating that does not count is "set aside". A "seat" is room for one rating of an item. "Twins" are
one person's `Rater` rows in campaigns that have the same rubric and show the same text.
"""

from django.apps import apps
from django.db.models import Case, Exists, OuterRef, Q, TextChoices, Value, When

from annotation.models.campaigns import OutdatedItem, Rater


class Held(TextChoices):
    """Why a stored rating is held back from counting."""

    # It arrived while its campaign was closed.
    AFTER_CLOSING = "closed"
    # An upgrade would have made it count, and a researcher chose to keep the earlier count.
    AS_BEFORE = "as_before"


class SetAside(TextChoices):
    """A reason for which a rating does not count.

    Each value is a word of the export. Each label ends the sentence "These ratings are not counted,
    because".
    """

    CLOSED = "campaign closed", "they arrived after the campaign had closed"
    CORRECTED = "corrected later", "their raters corrected them"
    EXCLUDED = "rater excluded", "their raters are excluded"
    NO_CONSENT = "consent declined", "their raters declined a new consent text"
    FAILED_CHECKS = "failed attention checks", "their raters failed the attention checks"
    AS_BEFORE = (
        "not counted before the upgrade",
        "a researcher chose to keep the count from before an upgrade",
    )
    OUTDATED = "item no longer in the study", "an edit took their items out of the study"
    REPEATED = (
        "rated in another campaign",
        "the same people rated the same items in another campaign",
    )
    FULL = "item already full", "their items already had all their raters"


def about_raters(prefix: str = "") -> dict[SetAside, Q]:
    """Return the conditions on a rater under which none of their ratings count.

    `prefix` is the path to the rater from the table that is queried, such as "rater__".
    """

    def with_standing(standing: str) -> Q:
        return Q(**{f"{prefix}standing": standing, f"{prefix}counts_anyway": False})

    return {
        SetAside.EXCLUDED: Q(**{f"{prefix}excluded": True}),
        SetAside.NO_CONSENT: with_standing(Rater.Standing.NO_CONSENT),
        SetAside.FAILED_CHECKS: with_standing(Rater.Standing.FAILED_CHECKS),
    }


def reasons() -> dict[SetAside, Q]:
    """Return the condition under which a rating is set aside, for each reason.

    A rating counts when none of them holds. Where several do, the first is the one reported.
    """
    return {
        **_about_the_rating(),
        SetAside.OUTDATED: Q(item_id__in=OutdatedItem.objects.values("item_id")),
        SetAside.REPEATED: _is_repeated(),
        SetAside.FULL: Q(seated=False),
    }


def _about_the_rating() -> dict[SetAside, Q]:
    """Return the conditions that depend only on a rating and its rater."""
    return {
        SetAside.CLOSED: Q(held=Held.AFTER_CLOSING),
        SetAside.CORRECTED: Q(current=False),
        **about_raters("rater__"),
        SetAside.AS_BEFORE: Q(held=Held.AS_BEFORE),
    }


def _is_repeated() -> Q:
    """Match a rating that another by the same person replaces, on the same item, rubric and text.

    Of the person's ratings that have a seat, the latest counts.
    """
    ratings = apps.get_model("foil_annotation", "Rating").objects
    rivals = ratings.filter(
        item=OuterRef("item"), rater__twin_key=OuterRef("rater__twin_key"), seated=True
    )
    rivals = rivals.exclude(any_of(_about_the_rating()))
    has_later_rival = Exists(rivals.filter(id__gt=OuterRef("id")))
    has_lost_its_seat = Q(seated=False) & Exists(rivals)
    # Few raters have a twin, so starting from them keeps this cheap however many ratings there are.
    of_twins = ratings.filter(rater__in=Rater.objects.filter(twin_key__isnull=False))
    return Q(id__in=of_twins.filter(has_later_rival | has_lost_its_seat).values("id"))


def any_of(conditions: dict[SetAside, Q], *, but: tuple[SetAside, ...] = ()) -> Q:
    """Match the rows that meet any of the conditions, leaving out those named in `but`."""
    wanted = [condition for reason, condition in conditions.items() if reason not in but]
    return Q(*wanted, _connector=Q.OR)


def first_of(conditions: dict[SetAside, Q]) -> Case:
    """Return an SQL expression for the first reason that holds of a row, or "" if none does."""
    cases = [When(condition, then=Value(reason.value)) for reason, condition in conditions.items()]
    return Case(*cases, default=Value(""))
