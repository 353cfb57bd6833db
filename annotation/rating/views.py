"""The rater's side of the site. Every page is a plain form: JavaScript adds only keys and speed.

A "screen" is one showing of an item, a practice item or an attention check. The code calls it that
throughout, but its model is `Turn`, its logic is in the module `turns`, and forms and addresses
send its number as "turn". A "step" is a page before rating, such as the consent form. A rater's
"handle" is the random name in their address.
"""

import time
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from annotation.models import Campaign, Rater, Turn
from annotation.rating import endings, invitations, onboarding, pages, turns
from annotation.rating.scale_fields import answers_sent, fields_of
from generation.models import Rubric
from persona_core import statements
from persona_core.errors import FoilError
from persona_core.text.characters import storable
from persona_measures.scales import Answer

MAX_COMMENT = 5000
_MAX_QUESTIONNAIRE_ANSWER = 500
# The page's script sends this header, to be given only the part of the page that changes.
_SCRIPT_HEADER = "X-Next-Item"
# The form fields of an answer. With several criteria, each one's field is "score.NAME". "seen" is
# how many times the screen had been answered when the page was made, which reveals a stale tab.
_ANSWER_FIELDS = ("turn", "seen", "score", "skip", "skip_reason", "comment", "flag")
_BY_HANDLE = f"""handle = %s
    AND {Campaign._meta.db_table}.id = campaign_id AND {Rubric._meta.db_table}.id = rubric_id"""


@require_GET
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Sign in a rater who follows an invitation link."""
    rater = invitations.invited_rater(token)
    if rater is None:
        why = "This link has expired or was withdrawn. Ask the person who sent it for a new one."
        return _refusal_page(request, why)
    invitations.sign_in(request, rater)
    return redirect("rate", rater.handle)


@require_GET
def prolific(request: HttpRequest, token: str) -> HttpResponse:
    """Sign in a participant who arrives from Prolific."""
    on_prolific = Campaign.objects.exclude(prolific_token="")
    campaign = get_object_or_404(on_prolific, prolific_token=storable(token))
    participant = request.GET.get("PROLIFIC_PID", "")
    session = request.GET.get("SESSION_ID", "")
    try:
        rater = invitations.prolific_rater(campaign, participant, session)
    except FoilError as error:
        return _refusal_page(request, str(error))
    invitations.sign_in(request, rater)
    return redirect("rate", rater.handle)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def rate(request: HttpRequest, handle: str) -> HttpResponse:
    """Show a rater their next page, or take their answer. All of their work is at this address."""
    rater = _rater_with_campaign(storable(handle))
    if rater is None or not invitations.is_signed_in_as(request, rater):
        return signed_out_page(request)
    if request.method != "POST":
        return _show(request, rater)
    if "turn" not in request.POST:
        _answer_step(request, rater)
        return redirect("rate", rater.handle)
    try:
        return _answer_screen(request, rater)
    except turns.AlreadyAnswered as conflict:
        problem = _describe_conflict(rater, conflict.screen)
        return _screen_page(request, rater, conflict.screen, {"problem": problem}, status=409)
    except FoilError as error:
        screen = _screen_or_404(rater, request.POST["turn"])
        return _screen_page(request, rater, screen, {"problem": str(error)}, status=400)


def signed_out_page(request: HttpRequest) -> HttpResponse:
    """Tell a rater that they are not signed in, and hand back any answer, ready to send again."""
    unsent = {}
    for name, values in request.POST.lists():
        if name.partition(".")[0] in _ANSWER_FIELDS:
            unsent[name] = values
    # The path is "/rate/HANDLE/".
    handle = request.path.split("/")[2]
    rater = Rater.objects.filter(handle=storable(handle)).first()
    context = {"unsent": unsent, "advice": endings.way_back_in(rater), "rater": rater}
    return render(request, "annotation/signed_out.html", context, status=403)


def _rater_with_campaign(handle: str) -> Rater | None:
    """Fetch a rater with their campaign and its rubric, in one query."""
    found = statements.one_of_each((Rater, Campaign, Rubric), _BY_HANDLE, handle)
    if not found:
        return None
    rater: Rater = found[0]
    rater.campaign, rubric = found[1:]
    rater.campaign.rubric = rubric
    return rater


def _show(request: HttpRequest, rater: Rater) -> HttpResponse:
    """Show the earlier screen that the address asks for, or else whatever comes next.

    A rater who is stopped gets the last page, unless they declined consent and ask to see it again.
    """
    rereads_consent = rater.standing == Rater.Standing.NO_CONSENT and "again" in request.GET
    if rater.is_stopped and not rereads_consent:
        return _screen_page(request, rater, None)
    if "turn" in request.GET:
        screen = _screen_or_404(rater, request.GET["turn"])
        # A practice screen's `control` is its item, with the right answer and the feedback.
        if screen.control and screen.is_practice and screen.state == Turn.State.RATED:
            feedback = pages.feedback(rater.campaign.rubric.spec, screen.control, screen.answers)
            return _screen_page(request, rater, screen, {"feedback": feedback})
        if screen.state != Turn.State.OPEN and rater.campaign.is_open:
            return _screen_page(request, rater, screen)
    return _show_next(request, rater)


def _show_next(request: HttpRequest, rater: Rater) -> HttpResponse:
    """Show the next step before rating, or after those the rater's current screen."""
    campaign = rater.campaign
    step = onboarding.next_step(rater) if campaign.is_running else None
    if step is None:
        return _screen_page(request, rater, turns.current_screen(rater))
    if not turns.may_begin(rater):
        return _screen_page(request, rater, None)
    if step == "practice":
        return _screen_page(request, rater, onboarding.get_or_add_practice_screen(rater))
    context = _base_context(rater)
    context["consent"] = onboarding.consent_text(campaign)
    context["questions"] = campaign.questionnaire
    return render(request, f"annotation/{step}.html", context)


def _answer_step(request: HttpRequest, rater: Rater) -> None:
    """Store the form of a step before rating, unless the rater is at another step by now."""
    form = request.POST
    step = onboarding.next_step(rater)
    if form.get("step") != step:
        return
    if step == "consent" and ("agree" in form or "decline" in form):
        version = _number_or_404(form.get("version", ""))
        onboarding.answer_consent(rater, version, agreed="decline" not in form)
    elif step == "questionnaire":
        rater.answers = {}
        for index, asked in enumerate(rater.campaign.questionnaire):
            answer = storable(form.get(f"answer{index}", ""))
            rater.answers[asked["question"]] = answer[:_MAX_QUESTIONNAIRE_ANSWER]
        rater.save(update_fields=["answers"])
    elif step == "guidelines":
        rater.read_guidelines = True
        turns.save_fields(rater, "read_guidelines")


def _answer_screen(request: HttpRequest, rater: Rater) -> HttpResponse:
    """Store a rater's answer to a screen, and lead on to the next."""
    form = request.POST
    submission = _read_submission(form, rater)
    if not rater.ready or form.get("practice"):
        screen = _screen_or_404(rater, form["turn"])
        if screen.is_practice and submission.answers:
            onboarding.answer_practice(screen, submission.answers, time.time() - screen.shown_at)
            return redirect(f"{request.path}?turn={screen.number}")

    # A note changes only the comment or the flag of an earlier item, as the rater leaves it.
    is_note = "note" in form
    # The script asks for the next item in the same exchange, which saves a round trip and a commit.
    wants_next = rater.ready and _SCRIPT_HEADER in request.headers and not is_note
    seen = _number_or_404(form["seen"]) if "seen" in form else None
    number = _number_or_404(form["turn"])
    try:
        next_screen = turns.answer(rater, number, submission, then_next=wants_next, seen=seen)
    except Turn.DoesNotExist:
        raise Http404 from None
    if is_note:
        return HttpResponse("Saved.")
    if wants_next:
        return _screen_page(request, rater, next_screen)
    return redirect("rate", rater.handle)


def _read_submission(form: QueryDict, rater: Rater) -> turns.Submission:
    """Read a rating or a skip from a form, and refuse one that is incomplete."""
    comment = storable(form.get("comment", "")).replace("\r\n", "\n").strip()
    if len(comment) > MAX_COMMENT:
        raise FoilError(f"Not saved: a comment can have at most {MAX_COMMENT:,} characters.")
    flagged = "flag" in form
    if "skip" in form:
        reason = form.get("skip_reason", "")
        if reason not in pages.SKIP_REASONS:
            raise FoilError("Not saved: choose a reason for skipping.")
        return turns.Submission(skip_reason=reason, comment=comment, flagged=flagged)

    spec = rater.campaign.rubric.spec
    answers = _answers_in(form, rater)
    unanswered = []
    for part, answer in zip(spec.parts, answers, strict=True):
        if answer is None:
            unanswered.append(part.title.lower())
    if unanswered and len(answers) == 1:
        raise FoilError(f"Not saved: {spec.scale.what_to_enter}.")
    if unanswered:
        titles = ", ".join(unanswered)
        raise FoilError(f"Not saved: answer every question. These have no valid answer: {titles}.")
    return turns.Submission(answers, comment=comment, flagged=flagged)


def _answers_in(form: QueryDict, rater: Rater) -> list[Answer]:
    """Read a form's answer on each criterion, which is None where it has no valid one."""

    # Few scales need the responses, so they are fetched only on demand.
    def responses() -> list[str]:
        screen = _screen_or_404(rater, form.get("turn", ""))
        return pages.responses_as_shown(rater.campaign, screen)

    return answers_sent(rater.campaign.rubric.spec, form, responses)


def _describe_conflict(rater: Rater, screen: Turn) -> str:
    """Return the message for a rater who has already answered this screen somewhere else."""
    spec = rater.campaign.rubric.spec
    stored = ""
    if screen.is_answered:
        stored = spec.in_words(pages.answers_as_shown(spec, screen), as_shown=True)
    what_they_did = f"gave this item {stored}" if stored else "skipped this item"
    return (
        f"Not saved: you already {what_they_did} in another tab or on another device. "
        "To change that, answer again."
    )


def _screen_page(
    request: HttpRequest,
    rater: Rater,
    screen: Turn | None,
    extra: dict[str, Any] | None = None,
    status: int = 200,
) -> HttpResponse:
    """Render a screen, or the last page if there is none. `extra` adds feedback or a problem.

    A `status` of 400 means that the answer was invalid, and 409 that another tab answered first.
    """
    context = _base_context(rater) | (extra or {})
    context["back"] = _number_to_go_back_to(rater, screen)
    if _SCRIPT_HEADER in request.headers:
        context["frame"] = "annotation/fragment.html"
    if screen is None:
        return render(request, "annotation/end.html", context | endings.ending(rater))
    context |= pages.screen_context(rater, screen, raw="raw" in request.GET)

    # What was typed into a form that is refused must not be lost.
    form = request.POST
    is_invalid = status == 400
    is_conflict = status == 409
    if is_invalid or (is_conflict and form.get("comment")):
        context["typed"] = {"comment": form.get("comment", ""), "flagged": "flag" in form}
    if is_invalid and len(context["criteria"]) > 1 and screen.state != Turn.State.RATED:
        context["criteria"] = fields_of(rater.campaign.rubric.spec, _answers_in(form, rater))
        # Without the cached HTML of the empty answer fields, the page renders those above.
        context["blank_scales"] = None
    return render(request, "annotation/item.html", context, status=status)


def _number_to_go_back_to(rater: Rater, screen: Turn | None) -> int | None:
    """Return the number of the screen before this one, or None if the rater cannot go back."""
    if rater.is_stopped or not rater.ready or not rater.campaign.is_open:
        return None
    previous = screen.number - 1 if screen else rater.last_turn
    # Practice comes first and cannot be changed, so going back stops short of it.
    return previous if previous > rater.practised else None


def _base_context(rater: Rater) -> dict[str, Any]:
    """Return what the template of every one of a rater's pages needs."""
    context = pages.campaign_context(rater.campaign)
    context["handle"] = rater.handle
    # The template that the page's template extends.
    context["frame"] = "annotation/frame.html"
    return context


def _screen_or_404(rater: Rater, number: str) -> Turn:
    """Return the rater's screen whose number a form or an address gives."""
    return get_object_or_404(rater.turns, number=_number_or_404(number))


def _number_or_404(text: str) -> int:
    """Read a whole number that is small enough for the database."""
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise Http404
    return int(text)


def _refusal_page(request: HttpRequest, message: str) -> HttpResponse:
    """Render the page that says why a link does not work."""
    return render(request, "annotation/refused.html", {"message": message}, status=403)
