"""The steps before rating: consent, a questionnaire, the guidelines and practice."""

from collections.abc import Sequence
from typing import Literal

from annotation.models import Campaign, Consent, ConsentText, Control, Rater, Turn
from annotation.rating import reseating, turns
from persona_core import database, statements
from persona_measures.scales import Answer

Step = Literal["consent", "questionnaire", "guidelines", "practice"]
_UNANSWERED = f"""campaign_id = %s AND kind = %s AND id NOT IN (SELECT control_id FROM {Turn._meta.db_table}
    WHERE rater_id = %s AND state = 'rated' AND control_id IS NOT NULL) ORDER BY id LIMIT 1"""
_AGREED_TO_THE_LATEST = f"""SELECT 1 FROM {Consent._meta.db_table} WHERE rater_id = %s AND text_id =
    (SELECT id FROM {ConsentText._meta.db_table} WHERE campaign_id = %s ORDER BY version DESC LIMIT 1)"""


def consent_text(campaign: Campaign) -> ConsentText:
    text = statements.one(
        ConsentText, "campaign_id = %s ORDER BY version DESC LIMIT 1", campaign.pk
    )
    if text is None:
        raise ConsentText.DoesNotExist
    return text


def next_step(rater: Rater) -> Step | None:
    """None once the rater is through, whether they passed or not."""
    if rater.ready:
        return None
    if not statements.rows(_AGREED_TO_THE_LATEST, rater.pk, rater.campaign_id):
        return "consent"
    if rater.campaign.questionnaire and rater.answers is None:
        return "questionnaire"
    if not rater.read_guidelines:
        return "guidelines"
    if _next_practice(rater):
        return "practice"
    turns_so_far = rater.turns.select_related("control") if rater.last_turn else ()
    practised = [turn for turn in turns_so_far if turn.is_practice]
    marks = []
    for turn in practised:
        if turn.control:
            marks += rater.campaign.rubric.spec.marks(turn.answers, turn.control.answers)
    if sum(marks) < rater.campaign.pass_mark * len(marks) - 1e-9:
        rater.standing = Rater.Standing.FAILED_PRACTICE
    rater.ready, rater.practised = True, len(practised)
    turns.save_fields(rater, "ready", "practised", "standing")
    return None


@database.brief_transaction()
def answer_consent(rater: Rater, version: int, *, agreed: bool) -> None:
    """`version` is the text that was on the rater's screen, which may no longer be the latest."""
    turns.lock(rater)
    text = statements.one(
        ConsentText, "campaign_id = %s AND version = %s", rater.campaign_id, version
    )
    if (
        agreed
        and text
        and not statements.one(Consent, "rater_id = %s AND text_id = %s", rater.pk, text.pk)
    ):
        statements.add(Consent(rater=rater, text=text))
    if rater.standing in (Rater.Standing.ACTIVE, Rater.Standing.NO_CONSENT):
        rater.standing = Rater.Standing.ACTIVE if agreed else Rater.Standing.NO_CONSENT
        rater.counts_anyway = False
        turns.save_fields(rater, "standing", "counts_anyway")
        if rater.answered:
            reseating.reseat(rater.campaign)


@database.brief_transaction()
def practice_turn(rater: Rater) -> Turn | None:
    turns.lock(rater)
    if (control := _next_practice(rater)) is None:
        return None
    return rater.turns.filter(control=control).first() or turns.begin(rater, control=control)


def answer_practice(turn: Turn, answers: Sequence[Answer], seconds: float) -> None:
    """The first answer stands, since the feedback gives the right one away."""
    unanswered = Turn.objects.filter(pk=turn.pk, state=Turn.State.OPEN)
    unanswered.update(
        state=Turn.State.RATED,
        **Turn.fields_for(answers),
        seconds=min(seconds, turns.MOST_SECONDS_PER_ITEM),
    )


def _next_practice(rater: Rater) -> Control | None:
    return statements.one(
        Control, _UNANSWERED, rater.campaign_id, Control.Kind.PRACTICE.value, rater.pk
    )
