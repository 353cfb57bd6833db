"""A rater's way through a campaign: which screen to show next, and what to store of each answer.

A "screen" is one showing of an item or of a "control", which is a practice item or an attention
check. Its model is `Turn`, and a rater's screens are numbered from 1 to `rater.last_turn`.

A "seat" is room for one rating of an item. It is leased while the item is on a screen, and the
screen has "lapsed" once the seat is lost. A rater's "share" is the most items that they may rate.
"""

import json
import random
import secrets
import time
from dataclasses import dataclass, replace

from django.db import connection
from django.db.models import QuerySet

from annotation.models import Campaign, Control, Rater, Rating, Turn
from annotation.models.counting import Held
from annotation.rating import places, reseating, seats
from persona_core import database, statements
from persona_core.errors import FoilError
from persona_measures.scales import Answer

# Longer than this on one item is a break, not work.
MAX_SECONDS_PER_ITEM = 600

# The fields of a rater that another tab or a researcher may change at any moment.
_CHANGING_FIELDS = (
    "last_turn",
    "answered",
    "from_round",
    "shown_by_group",
    "excluded",
    "standing",
    "revoked",
)
# The fields of a screen that an answer changes.
_ANSWER_FIELDS = (
    "state",
    "score",
    "scores",
    "first_score",
    "changes",
    "skip_reason",
    "comment",
    "flagged",
    "seconds",
)
_READ_AGAIN = f"""SELECT (SELECT is_open FROM {Campaign._meta.db_table} WHERE id = campaign_id),
        {", ".join(_CHANGING_FIELDS)}
    FROM {Rater._meta.db_table} WHERE id = %s"""
_SUPERSEDE_RATING = f"""UPDATE {Rating._meta.db_table} SET "current" = FALSE
    WHERE rater_id = %s AND item_id = %s AND "current" """


@dataclass(frozen=True)
class Submission:
    """What a rater sent for a screen: an answer on each criterion, or none and a reason to skip."""

    answers: list[Answer] | None = None
    skip_reason: str = ""
    comment: str = ""
    flagged: bool = False

    @property
    def is_skip(self) -> bool:
        """Whether the rater skipped the item."""
        return self.answers is None


class AlreadyAnswered(Exception):
    """An answer came from a page that did not show the answer that is stored on `screen`."""

    def __init__(self, screen: Turn) -> None:
        self.screen = screen


def lock(rater: Rater) -> None:
    """Lock a rater's row, so that their tabs act one at a time, and reload what may change."""
    query = _READ_AGAIN
    # SQLite has one writer anyway.
    if connection.vendor == "postgresql":
        query += " FOR NO KEY UPDATE"
    [(campaign_is_open, *values)] = statements.rows(query, rater.pk)
    fields = dict(zip(_CHANGING_FIELDS, values, strict=True))
    fields["shown_by_group"] = json.loads(fields["shown_by_group"])
    vars(rater).update(fields)
    rater.campaign.is_open = bool(campaign_is_open)
    if rater.prolific_id:
        rater.refresh_from_db(fields=["place", "place_until", "finished_at"])


def has_rated_their_share(rater: Rater) -> bool:
    """Tell whether a rater has rated as many items as they may."""
    return rater.share is not None and rater.answered >= rater.share


def expected_total(rater: Rater) -> int:
    """Return the number of items at which a rater's progress bar is full."""
    total = rater.campaign.size
    if rater.share:
        total = min(total, rater.share)
    return max(total, rater.answered)


def may_begin(rater: Rater) -> bool:
    """Tell whether a rater may start, and reserve items for one who comes from Prolific.

    It is asked before consent, so that nobody goes through the steps for work that is gone.
    """
    if not rater.prolific_id:
        return True
    with database.brief_transaction():
        lock(rater)
        return places.admit(rater)


@database.brief_transaction()
def current_screen(rater: Rater) -> Turn | None:
    """Return the screen that the rater is on, or a new one, or None if there is nothing to rate."""
    lock(rater)
    return _screen_to_show(rater, _find_screen(rater, rater.last_turn))


@database.brief_transaction()
def answer(
    rater: Rater,
    number: int,
    submission: Submission,
    *,
    then_next: bool = False,
    seen: int | None = None,
) -> Turn | None:
    """Store a rating, a correction or a skip on the rater's screen of this `number`.

    With `then_next`, return the screen that follows. The answers are about a pair's responses in
    the order in which they were shown. `seen` is how many times the screen had been answered when
    the rater's page was made, which reveals a page that is out of date.
    """
    lock(rater)
    screen = _find_screen(rater, number)
    if screen is None or rater.revoked:
        raise Turn.DoesNotExist
    if screen.swapped and submission.answers:
        swapped_back = rater.campaign.rubric.spec.swapped(submission.answers)
        submission = replace(submission, answers=swapped_back)
    if not screen.is_practice and _should_store(rater, screen, submission, seen):
        _store(rater, screen, submission)
    if not then_next:
        return None
    newest = screen if number == rater.last_turn else _find_screen(rater, rater.last_turn)
    return _screen_to_show(rater, newest)


def add_screen(rater: Rater, *, item_id: int | None = None, control: Control | None = None) -> Turn:
    """Add a screen that shows the rater an item or a control, with its sides in a random order."""
    rater.last_turn += 1
    save_fields(rater, "last_turn", "from_round", "shown_by_group")
    screen = Turn(
        rater=rater, number=rater.last_turn, item_id=item_id, control=control, shown_at=time.time()
    )
    # Feedback on practice speaks of sides, and so may an instruction. Those are never swapped.
    names_sides = screen.is_practice or (control and control.instructed)
    if not names_sides:
        screen.swapped = bool(secrets.randbits(1))
    return statements.add(screen)


def save_fields(row: Turn | Rater, *names: str) -> None:
    """Save some fields of a row with plain SQL, which is quicker than `save`."""
    values = []
    for name in names:
        value = getattr(row, name)
        if isinstance(value, dict | list):
            values.append(json.dumps(value))
        else:
            # A member of an enumeration is stored as its value.
            values.append(getattr(value, "value", value))
    changes = ", ".join(f'"{name}" = %s' for name in names)
    statements.changed(f"UPDATE {row._meta.db_table} SET {changes} WHERE id = %s", *values, row.pk)


def _find_screen(rater: Rater, number: int) -> Turn | None:
    return statements.one(Turn, "rater_id = %s AND number = %s", rater.pk, number)


def _screen_to_show(rater: Rater, newest: Turn | None) -> Turn | None:
    """Return the rater's newest screen if they can still answer it, and otherwise add another.

    The newest screen's lease is renewed, or else the screen is marked as lapsed. Returns None if
    there is nothing for the rater to do.
    """
    if rater.is_stopped or not rater.campaign.is_running:
        return None
    may_go_on = places.admit(rater) and not has_rated_their_share(rater)
    if newest and newest.state == Turn.State.OPEN:
        # An attention check needs no seat.
        if may_go_on and (newest.item_id is None or seats.renew(rater, newest.item_id)):
            return newest
        if newest.item_id:
            newest.state = Turn.State.LAPSED
            save_fields(newest, "state")
            seats.give_back(rater, newest.item_id)
    return _begin_next(rater) if may_go_on else None


def _begin_next(rater: Rater) -> Turn | None:
    """Add a screen with an attention check if one is due, or else with an item if any is free."""
    check = _due_check(rater)
    if check:
        return add_screen(rater, control=check)
    offer = seats.take_next(rater)
    if offer is None:
        return None
    rater.shown_by_group[offer.group] = rater.shown_by_group.get(offer.group, 0) + 1
    return add_screen(rater, item_id=offer.item_id)


def _due_check(rater: Rater) -> Control | None:
    """Return an attention check that the rater has not seen, if their next screen is to be one.

    Each run of `check_every` screens has one check, at a position that is fixed for this rater.
    """
    run_length = rater.campaign.check_every
    if not run_length:
        return None
    run, position = divmod(rater.last_turn, run_length)
    generator = random.Random(f"{rater.campaign.seed} {rater.handle} {run}")
    if position != generator.randrange(1, run_length):
        return None
    seen_controls = rater.turns.exclude(control=None).values("control")
    checks = rater.campaign.controls.filter(kind=Control.Kind.CHECK)
    return checks.exclude(id__in=seen_controls).order_by("?").first()


def _should_store(rater: Rater, screen: Turn, submission: Submission, seen: int | None) -> bool:
    """Tell whether a submission is to be stored, and raise if the rater must hear why it is not."""
    if screen.state == Turn.State.LAPSED:
        rated_since = _screens_of_same_item(rater, screen).filter(state=Turn.State.RATED).first()
        if rated_since:
            raise AlreadyAnswered(rated_since)

    stored_answers = screen.answers if screen.is_answered else None
    stored = Submission(stored_answers, screen.skip_reason, screen.comment, screen.flagged)
    if submission == stored:
        return False

    is_rated = screen.state == Turn.State.RATED
    is_from_a_stale_page = seen not in (None, screen.changes)
    if is_from_a_stale_page and (is_rated or submission.is_skip):
        raise AlreadyAnswered(screen)
    rates_an_item = bool(screen.item_id) and not submission.is_skip
    if rates_an_item and not is_rated and has_rated_their_share(rater):
        raise FoilError("Not saved: you have already rated your full share.")
    if is_rated and submission.is_skip:
        # A skip never undoes a rating.
        return False
    # Of what reaches a closed campaign, only a rating is worth keeping.
    return rater.campaign.is_open or rates_an_item


def _screens_of_same_item(rater: Rater, screen: Turn) -> QuerySet[Turn]:
    """Return all of a rater's screens of one item, which can come round again after it lapsed."""
    return rater.turns.filter(item_id=screen.item_id or 0)


def _store(rater: Rater, screen: Turn, submission: Submission) -> None:
    """Store a submission on its screen, and act on it: as a skip, a rating or a check's answer."""
    is_first_answer = not submission.is_skip and screen.state != Turn.State.RATED
    if screen.state == Turn.State.LAPSED:
        # This answer takes the place of any later showing of the item.
        _screens_of_same_item(rater, screen).update(state=Turn.State.LAPSED)
    _copy_submission(screen, submission)
    if is_first_answer:
        screen.first_score = _first_score(rater, screen)
    save_fields(screen, *_ANSWER_FIELDS)

    if not screen.item_id:
        if is_first_answer:
            _stop_if_too_many_checks_failed(rater)
    elif submission.is_skip:
        seats.give_back(rater, screen.item_id)
    else:
        _store_rating(rater, screen, screen.item_id)
        if is_first_answer:
            rater.answered += 1
        save_fields(rater, "answered")


def _copy_submission(screen: Turn, submission: Submission) -> None:
    """Set a screen's fields from a submission, without saving them."""
    if screen.state == Turn.State.OPEN:
        seconds_shown = max(time.time() - screen.shown_at, 0)
        screen.seconds = min(seconds_shown, MAX_SECONDS_PER_ITEM)
    vars(screen).update(Turn.fields_for(submission.answers or []))
    screen.skip_reason = submission.skip_reason
    screen.comment = submission.comment
    screen.flagged = submission.flagged
    screen.state = Turn.State.SKIPPED if submission.is_skip else Turn.State.RATED
    screen.changes += 1


def _first_score(rater: Rater, screen: Turn) -> int | None:
    """Return the score by which a screen's first answer is marked, whatever is corrected later.

    An attention check is passed if this equals its control's score. A wrong answer that is not a
    single number gives `Turn.MISSED`.
    """
    if screen.control is None:
        return screen.score
    if all(rater.campaign.rubric.spec.marks(screen.answers, screen.control.answers)):
        return screen.control.score
    return Turn.MISSED if screen.scores else screen.score


def _stop_if_too_many_checks_failed(rater: Rater) -> None:
    """Stop a rater who has failed more attention checks than are allowed, and free their seats."""
    allowed = rater.campaign.failed_checks_allowed
    if rater.standing != Rater.Standing.ACTIVE or allowed is None:
        return
    checks = rater.turns.filter(control__kind=Control.Kind.CHECK, state=Turn.State.RATED)
    failed = checks.count() - checks.filter(Turn.PASSED).count()
    if failed > allowed:
        rater.standing = Rater.Standing.FAILED_CHECKS
        save_fields(rater, "standing")
        reseating.reseat(rater.campaign)


def _store_rating(rater: Rater, screen: Turn, item_id: int) -> None:
    """Add the rating that a screen holds, in place of the rater's earlier rating of the item.

    In a closed campaign it is held back, and replaces nothing unless the campaign is reopened.
    """
    details = {name: getattr(screen, name) for name in ("swapped", "seconds", "flagged", "comment")}
    details |= Rating.fields_for(screen.answers)
    if not rater.campaign.is_open:
        # Only the latest of the late answers waits to be let in.
        rater.ratings.filter(item_id=item_id, held=Held.AFTER_CLOSING).update(held="")
        rater.ratings.create(
            item_id=item_id, current=False, seated=False, held=Held.AFTER_CLOSING, **details
        )
        return
    is_set_aside = rater.is_stopped and reseating.why_set_aside(rater)
    seated = not is_set_aside and seats.fill(rater, item_id)
    statements.changed(_SUPERSEDE_RATING, rater.pk, item_id)
    statements.add(Rating(rater=rater, item_id=item_id, seated=seated, **details))
