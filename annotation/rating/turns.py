"""A rater's way through a campaign: what to show next, and what to store of each answer."""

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
MOST_SECONDS_PER_ITEM = 600
_CHANGING = (
    "last_turn",
    "answered",
    "from_round",
    "shown_by_group",
    "excluded",
    "standing",
    "revoked",
)
_FRESH = f"""SELECT (SELECT is_open FROM {Campaign._meta.db_table} WHERE id = campaign_id), {", ".join(_CHANGING)}
    FROM {Rater._meta.db_table} WHERE id = %s"""
_SUPERSEDE = f'UPDATE {Rating._meta.db_table} SET "current" = FALSE WHERE rater_id = %s AND item_id = %s AND "current"'


@dataclass(frozen=True)
class Submission:
    """What a rater sent for one turn: an answer for each criterion, or none and a reason to skip."""

    answers: list[Answer] | None = None
    skip_reason: str = ""
    comment: str = ""
    flagged: bool = False


class AlreadyAnswered(Exception):
    """The answer came from a page that did not show the one that is stored."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn


def lock(rater: Rater) -> None:
    """Two tabs of one rater take turns here. What may have changed meanwhile is read again."""
    locking = " FOR NO KEY UPDATE" * (connection.vendor == "postgresql")
    [(is_open, *values)] = statements.rows(_FRESH + locking, rater.pk)
    vars(rater).update(zip(_CHANGING, values, strict=True))
    rater.campaign.is_open, rater.shown_by_group = (
        bool(is_open),
        json.loads(vars(rater)["shown_by_group"]),
    )
    if rater.prolific_id:
        rater.refresh_from_db(fields=["place", "place_until", "finished_at"])


def has_rated_their_share(rater: Rater) -> bool:
    return rater.share is not None and rater.answered >= rater.share


def _numbered(rater: Rater, number: int) -> Turn | None:
    return statements.one(Turn, "rater_id = %s AND number = %s", rater.pk, number)


@database.brief_transaction()
def current_turn(rater: Rater) -> Turn | None:
    """The item that the rater is on, or a new one; None when there is nothing for them."""
    lock(rater)
    return _current(rater, _numbered(rater, rater.last_turn))


def may_begin(rater: Rater) -> bool:
    """Asked before consent, so that nobody goes through the steps for work that is gone."""
    if not rater.prolific_id:
        return True
    with database.brief_transaction():
        lock(rater)
        return places.admit(rater)


@database.brief_transaction()
def answer(
    rater: Rater,
    number: int,
    submission: Submission,
    *,
    then_next: bool = False,
    seen: int | None = None,
) -> Turn | None:
    """Store a rating, a correction or a skip, and on request give the turn that follows.

    The answers are about the sides as they were shown. `seen` is the turn's number of changes as the rater's page had it.
    """
    lock(rater)
    if (turn := _numbered(rater, number)) is None or rater.revoked:
        raise Turn.DoesNotExist
    if turn.swapped and submission.answers:
        swapped_back = rater.campaign.rubric.spec.swapped(submission.answers)
        submission = replace(submission, answers=swapped_back)
    if not turn.is_practice and _is_news(rater, turn, submission, seen):
        _record(rater, turn, submission)
    if not then_next:
        return None
    return _current(rater, turn if number == rater.last_turn else _numbered(rater, rater.last_turn))


def _is_news(rater: Rater, turn: Turn, submission: Submission, seen: int | None) -> bool:
    if turn.state == Turn.State.LAPSED and (
        rated := _showings(rater, turn).filter(state=Turn.State.RATED).first()
    ):
        raise AlreadyAnswered(rated)
    stored = turn.answers if turn.is_answered else None
    if Submission(stored, turn.skip_reason, turn.comment, turn.flagged) == submission:
        return False
    is_rated, is_skip = turn.state == Turn.State.RATED, submission.answers is None
    if seen not in (None, turn.changes) and (is_rated or is_skip):
        raise AlreadyAnswered(turn)
    if turn.item_id and not is_rated and not is_skip and has_rated_their_share(rater):
        raise FoilError("Not saved: you have already rated your full share.")
    # Of what reaches a closed campaign, only a rating is worth keeping. A skip never undoes a rating.
    return (rater.campaign.is_open or bool(turn.item_id and not is_skip)) and not (
        is_rated and is_skip
    )


def _showings(rater: Rater, turn: Turn) -> QuerySet[Turn]:
    """An item whose lease lapsed can come round again."""
    return rater.turns.filter(item_id=turn.item_id or 0)


def _record(rater: Rater, turn: Turn, submission: Submission) -> None:
    if turn.state == Turn.State.LAPSED:
        _showings(rater, turn).update(state=Turn.State.LAPSED)
    if turn.state == Turn.State.OPEN:
        turn.seconds = min(max(time.time() - turn.shown_at, 0), MOST_SECONDS_PER_ITEM)
    is_first_score = submission.answers is not None and turn.state != Turn.State.RATED
    vars(turn).update(Turn.fields_for(submission.answers or []))
    turn.skip_reason = submission.skip_reason
    turn.comment = submission.comment
    turn.flagged = submission.flagged
    turn.state = Turn.State.SKIPPED if submission.answers is None else Turn.State.RATED
    turn.changes += 1
    if is_first_score:
        turn.first_score = _as_marked(rater, turn)
    save_fields(
        turn,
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
    if turn.item_id and submission.answers is None:
        seats.give_back(rater, turn.item_id)
    elif turn.item_id:
        _store_rating(rater, turn, turn.item_id)
        rater.answered += is_first_score
        save_fields(rater, "answered")
    elif is_first_score and rater.standing == Rater.Standing.ACTIVE and _has_failed_too_many(rater):
        rater.standing = Rater.Standing.FAILED_CHECKS
        save_fields(rater, "standing")
        reseating.reseat(rater.campaign)


def _as_marked(rater: Rater, turn: Turn) -> int | None:
    """Return the `first_score` of a turn that has just been answered."""
    if turn.control is None:
        return turn.score
    if all(rater.campaign.rubric.spec.marks(turn.answers, turn.control.answers)):
        return turn.control.score
    return Turn.MISSED if turn.scores else turn.score


def _has_failed_too_many(rater: Rater) -> bool:
    return (allowed := rater.campaign.failed_checks_allowed) is not None and failed_checks(
        rater
    ) > allowed


def failed_checks(rater: Rater) -> int:
    checks = rater.turns.filter(control__kind=Control.Kind.CHECK, state=Turn.State.RATED)
    return checks.count() - checks.filter(Turn.PASSED).count()


def expected_total(rater: Rater) -> int:
    return max(min(rater.campaign.size, rater.share or 2**31), rater.answered)


def begin(rater: Rater, *, item_id: int | None = None, control: Control | None = None) -> Turn:
    rater.last_turn += 1
    save_fields(rater, "last_turn", "from_round", "shown_by_group")
    turn = Turn(
        rater=rater, number=rater.last_turn, item_id=item_id, control=control, shown_at=time.time()
    )
    # Feedback on practice speaks of sides, and so may an instruction. Those stay put.
    turn.swapped = not (turn.is_practice or (control and control.instructed)) and bool(
        secrets.randbits(1)
    )
    return statements.add(turn)


def _current(rater: Rater, last: Turn | None) -> Turn | None:
    if rater.is_stopped or not rater.campaign.is_running:
        return None
    may_go_on = places.admit(rater) and not has_rated_their_share(rater)
    if last and last.state == Turn.State.OPEN:
        if may_go_on and (last.item_id is None or seats.renew(rater, last.item_id)):
            return last
        if last.item_id:
            last.state = Turn.State.LAPSED
            save_fields(last, "state")
            seats.give_back(rater, last.item_id)
    if not may_go_on:
        return None
    if check := _due_check(rater):
        return begin(rater, control=check)
    if (offer := seats.take_next(rater)) is None:
        return None
    rater.shown_by_group[offer.group] = rater.shown_by_group.get(offer.group, 0) + 1
    return begin(rater, item_id=offer.item_id)


def _due_check(rater: Rater) -> Control | None:
    if not (every := rater.campaign.check_every):
        return None
    run, place = divmod(rater.last_turn, every)
    if place != random.Random(f"{rater.campaign.seed} {rater.handle} {run}").randrange(1, every):
        return None
    seen = rater.turns.exclude(control=None).values("control")
    return (
        rater.campaign.controls.filter(kind=Control.Kind.CHECK)
        .exclude(id__in=seen)
        .order_by("?")
        .first()
    )


def _store_rating(rater: Rater, turn: Turn, item_id: int) -> None:
    details = {name: getattr(turn, name) for name in ("swapped", "seconds", "flagged", "comment")}
    details |= Rating.fields_for(turn.answers)
    if not rater.campaign.is_open:
        rater.ratings.filter(item_id=item_id, held=Held.AFTER_CLOSING).update(held="")
        rater.ratings.create(
            item_id=item_id, current=False, seated=False, held=Held.AFTER_CLOSING, **details
        )
        return
    seated = not (rater.is_stopped and reseating.why_set_aside(rater)) and seats.fill(
        rater, item_id
    )
    statements.changed(_SUPERSEDE, rater.pk, item_id)
    statements.add(Rating(rater=rater, item_id=item_id, seated=seated, **details))


def save_fields(row: Turn | Rater, *names: str) -> None:
    values = [
        json.dumps(value) if isinstance(value, dict | list) else getattr(value, "value", value)
        for value in (getattr(row, name) for name in names)
    ]
    changes = ", ".join(f'"{name}" = %s' for name in names)
    statements.changed(f"UPDATE {row._meta.db_table} SET {changes} WHERE id = %s", *values, row.pk)
