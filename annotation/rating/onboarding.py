"""The steps before rating: consent, a questionnaire, the guidelines and practice.

A "control" is an item whose right answer is known, such as a practice item. A "screen" (the model
`Turn`) is one showing of an item to a rater.
"""

from collections.abc import Sequence
from typing import Literal

from annotation.models import Campaign, Consent, ConsentText, Control, Rater, Turn
from annotation.rating import reseating, turns
from persona_core import database, statements
from persona_measures.scales import Answer

Step = Literal["consent", "questionnaire", "guidelines", "practice"]

_ROUNDING_ERROR = 1e-9
_FIRST_UNANSWERED_CONTROL = f"""
    campaign_id = %s AND kind = %s AND id NOT IN (
        SELECT control_id FROM {Turn._meta.db_table}
        WHERE rater_id = %s AND state = 'rated' AND control_id IS NOT NULL
    )
    ORDER BY id LIMIT 1"""
_AGREED_TO_THE_LATEST = f"""SELECT 1 FROM {Consent._meta.db_table}
    WHERE rater_id = %s AND text_id = (
        SELECT id FROM {ConsentText._meta.db_table}
        WHERE campaign_id = %s ORDER BY version DESC LIMIT 1
    )"""


def consent_text(campaign: Campaign) -> ConsentText:
    """Return the latest version of a campaign's consent form."""
    is_latest = "campaign_id = %s ORDER BY version DESC LIMIT 1"
    text = statements.one(ConsentText, is_latest, campaign.pk)
    if text is None:
        raise ConsentText.DoesNotExist
    return text


def next_step(rater: Rater) -> Step | None:
    """Return the step that a rater has to take next, or None once they have taken them all.

    After the last step this also records that they are ready, and whether they failed the practice.
    """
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
    _finish_onboarding(rater)
    return None


def _finish_onboarding(rater: Rater) -> None:
    """Record that a rater has taken every step, and stop them if they failed the practice."""
    screens = rater.turns.select_related("control") if rater.last_turn else ()
    practice_screens = [screen for screen in screens if screen.is_practice]
    # Whether each answer was right, for every criterion of every practice item.
    marks = []
    for screen in practice_screens:
        if screen.control:
            marks += rater.campaign.rubric.spec.marks(screen.answers, screen.control.answers)
    if sum(marks) < rater.campaign.pass_mark * len(marks) - _ROUNDING_ERROR:
        rater.standing = Rater.Standing.FAILED_PRACTICE
    rater.ready = True
    rater.practised = len(practice_screens)
    turns.save_fields(rater, "ready", "practised", "standing")


@database.brief_transaction()
def answer_consent(rater: Rater, version: int, *, agreed: bool) -> None:
    """Record that a rater agreed to the consent form, or declined it.

    `version` is that of the text on the rater's page, which may no longer be the latest.
    """
    turns.lock(rater)
    is_that_version = "campaign_id = %s AND version = %s"
    text = statements.one(ConsentText, is_that_version, rater.campaign_id, version)
    if agreed and text and not _has_agreed_to(rater, text):
        statements.add(Consent(rater=rater, text=text))
    # Agreeing does not undo failed practice or failed checks.
    if rater.standing in (Rater.Standing.ACTIVE, Rater.Standing.NO_CONSENT):
        rater.standing = Rater.Standing.ACTIVE if agreed else Rater.Standing.NO_CONSENT
        rater.counts_anyway = False
        turns.save_fields(rater, "standing", "counts_anyway")
        if rater.answered:
            # Their earlier ratings have just stopped counting, or begun to again.
            reseating.reseat(rater.campaign)


def _has_agreed_to(rater: Rater, text: ConsentText) -> bool:
    consent = statements.one(Consent, "rater_id = %s AND text_id = %s", rater.pk, text.pk)
    return consent is not None


@database.brief_transaction()
def get_or_add_practice_screen(rater: Rater) -> Turn | None:
    """Return the screen of the rater's next practice item, and add it if it is not yet shown.

    Returns None if they have answered them all.
    """
    turns.lock(rater)
    control = _next_practice(rater)
    if control is None:
        return None
    already_shown = rater.turns.filter(control=control).first()
    return already_shown or turns.add_screen(rater, control=control)


def answer_practice(screen: Turn, answers: Sequence[Answer], seconds: float) -> None:
    """Store the answer to a practice item.

    The first answer stands, since the feedback gives the right one away.
    """
    unanswered = Turn.objects.filter(pk=screen.pk, state=Turn.State.OPEN)
    unanswered.update(
        state=Turn.State.RATED,
        **Turn.fields_for(answers),
        seconds=min(seconds, turns.MAX_SECONDS_PER_ITEM),
    )


def _next_practice(rater: Rater) -> Control | None:
    """Return the first practice item that a rater has not answered."""
    kind = Control.Kind.PRACTICE.value
    return statements.one(Control, _FIRST_UNANSWERED_CONTROL, rater.campaign_id, kind, rater.pk)
