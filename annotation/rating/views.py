"""The rater's side of the site. Every page is a plain form; JavaScript only adds keys and speed."""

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
_BY_HANDLE = f"handle = %s AND {Campaign._meta.db_table}.id = campaign_id AND {Rubric._meta.db_table}.id = rubric_id"


@require_GET
def join(request: HttpRequest, token: str) -> HttpResponse:
    if (rater := invitations.invited_rater(token)) is None:
        return _refused(
            request,
            "This link has expired or was withdrawn. Ask the person who sent it for a new one.",
        )
    invitations.sign_in(request, rater)
    return redirect("rate", rater.handle)


@require_GET
def prolific(request: HttpRequest, token: str) -> HttpResponse:
    campaign = get_object_or_404(
        Campaign.objects.exclude(prolific_token=""), prolific_token=storable(token)
    )
    try:
        arrival = request.GET.get("PROLIFIC_PID", ""), request.GET.get("SESSION_ID", "")
        rater = invitations.prolific_rater(campaign, *arrival)
    except FoilError as error:
        return _refused(request, str(error))
    invitations.sign_in(request, rater)
    return redirect("rate", rater.handle)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def rate(request: HttpRequest, handle: str) -> HttpResponse:
    rater = _rater_with_campaign(storable(handle))
    if rater is None or not invitations.is_signed_in_as(request, rater):
        return not_saved(request)
    if request.method != "POST":
        return _show(request, rater)
    if "turn" not in request.POST:
        _answer_step(request, rater)
        return redirect("rate", rater.handle)
    try:
        return _answer_turn(request, rater)
    except turns.AlreadyAnswered as stale:
        spec = rater.campaign.rubric.spec
        said = stale.turn.is_answered and spec.in_words(
            pages.answers_as_shown(spec, stale.turn), as_shown=True
        )
        given = f"gave this item {said}" if said else "skipped this item"
        problem = f"Not saved: you already {given} in another tab or on another device. To change that, answer again."
        return _turn_page(request, rater, stale.turn, {"problem": problem}, status=409)
    except FoilError as error:
        return _turn_page(
            request,
            rater,
            _own_turn(rater, request.POST["turn"]),
            {"problem": str(error)},
            status=400,
        )


def _rater_with_campaign(handle: str) -> Rater | None:
    found = statements.one_of_each((Rater, Campaign, Rubric), _BY_HANDLE, handle)
    if not found:
        return None
    rater: Rater = found[0]
    rater.campaign = found[1]
    rater.campaign.rubric = found[2]
    return rater


def not_saved(request: HttpRequest) -> HttpResponse:
    """For a rater who is not signed in. An answer that came along is handed back, ready to send again."""
    names = ("turn", "seen", "score", "skip", "skip_reason", "comment", "flag")
    unsent = {
        name: values for name, values in request.POST.lists() if name.partition(".")[0] in names
    }
    rater = Rater.objects.filter(handle=storable(request.path.split("/")[2])).first()
    context = {"unsent": unsent, "advice": endings.way_back_in(rater), "rater": rater}
    return render(request, "annotation/signed_out.html", context, status=403)


def _show(request: HttpRequest, rater: Rater) -> HttpResponse:
    reads_again = rater.standing == Rater.Standing.NO_CONSENT and "again" in request.GET
    if rater.is_stopped and not reads_again:
        return _turn_page(request, rater, None)
    if "turn" in request.GET:
        turn = _own_turn(rater, request.GET["turn"])
        if turn.control and turn.is_practice and turn.state == Turn.State.RATED:
            feedback = pages.feedback(rater.campaign.rubric.spec, turn.control, turn.answers)
            return _turn_page(request, rater, turn, {"feedback": feedback})
        if turn.state != Turn.State.OPEN and rater.campaign.is_open:
            return _turn_page(request, rater, turn)
    step = onboarding.next_step(rater) if rater.campaign.is_running else None
    if step and not turns.may_begin(rater):
        return _turn_page(request, rater, None)
    if step in (None, "practice"):
        return _turn_page(
            request, rater, onboarding.practice_turn(rater) if step else turns.current_turn(rater)
        )
    context = _frame(rater) | {"consent": onboarding.consent_text(rater.campaign)}
    return render(
        request, f"annotation/{step}.html", context | {"questions": rater.campaign.questionnaire}
    )


def _answer_turn(request: HttpRequest, rater: Rater) -> HttpResponse:
    submission = _read_submission(request, rater)
    if not rater.ready or request.POST.get("practice"):
        turn = _own_turn(rater, request.POST["turn"])
        if turn.is_practice and submission.answers:
            onboarding.answer_practice(turn, submission.answers, time.time() - turn.shown_at)
            return redirect(f"{request.path}?turn={turn.number}")
    # The script asks for the next item in the same exchange, which saves a round trip and a commit.
    at_once = rater.ready and "X-Next-Item" in request.headers and "note" not in request.POST
    try:
        seen = _number(request.POST["seen"]) if "seen" in request.POST else None
        following = turns.answer(
            rater, _number(request.POST["turn"]), submission, then_next=at_once, seen=seen
        )
    except Turn.DoesNotExist:
        raise Http404 from None
    if "note" in request.POST:
        return HttpResponse("Saved.")
    return _turn_page(request, rater, following) if at_once else redirect("rate", rater.handle)


def _read_submission(request: HttpRequest, rater: Rater) -> turns.Submission:
    form = request.POST
    comment = storable(form.get("comment", "")).replace("\r\n", "\n").strip()
    if len(comment) > MAX_COMMENT:
        raise FoilError(f"Not saved: a comment can have at most {MAX_COMMENT:,} characters.")
    if "skip" in form:
        if (reason := form.get("skip_reason", "")) not in pages.SKIP_REASONS:
            raise FoilError("Not saved: choose a reason for skipping.")
        return turns.Submission(None, reason, comment, "flag" in form)
    spec = rater.campaign.rubric.spec
    answers = _answers_in(form, rater)
    lacking = [
        part.title.lower()
        for part, answer in zip(spec.parts, answers, strict=True)
        if answer is None
    ]
    if lacking and len(answers) == 1:
        raise FoilError(f"Not saved: {spec.scale.what_to_enter}.")
    if lacking:
        raise FoilError(
            f"Not saved: answer every question. These have no valid answer: {', '.join(lacking)}."
        )
    return turns.Submission(answers, comment=comment, flagged="flag" in form)


def _answers_in(form: QueryDict, rater: Rater) -> list[Answer]:
    """Read a form's answer on each criterion, which is None where it has no valid one."""

    def responses() -> list[str]:
        return pages.responses_as_shown(rater.campaign, _own_turn(rater, form.get("turn", "")))

    return answers_sent(rater.campaign.rubric.spec, form, responses)


def _answer_step(request: HttpRequest, rater: Rater) -> None:
    form, step = request.POST, onboarding.next_step(rater)
    if form.get("step") != step:
        return
    if step == "consent" and ("agree" in form or "decline" in form):
        onboarding.answer_consent(
            rater, _number(form.get("version", "")), agreed="decline" not in form
        )
    elif step == "questionnaire":
        asked = enumerate(rater.campaign.questionnaire)
        rater.answers = {
            q["question"]: storable(form.get(f"answer{index}", ""))[:500] for index, q in asked
        }
        rater.save(update_fields=["answers"])
    elif step == "guidelines":
        rater.read_guidelines = True
        turns.save_fields(rater, "read_guidelines")


def _turn_page(
    request: HttpRequest,
    rater: Rater,
    turn: Turn | None,
    extra: dict[str, Any] | None = None,
    status: int = 200,
) -> HttpResponse:
    context = _frame(rater) | (extra or {})
    # Practice comes first and cannot be changed, so going back stops short of it.
    before = (turn.number if turn else rater.last_turn + 1) - 1
    context["back"] = (
        before if rater.ready and rater.campaign.is_open and before > rater.practised else None
    )
    context["back"] = None if rater.is_stopped else context["back"]
    context["frame"] = (
        "annotation/fragment.html" if "X-Next-Item" in request.headers else "annotation/frame.html"
    )
    if turn is None:
        return render(request, "annotation/end.html", context | endings.ending(rater))
    context |= pages.turn_page(rater, turn, raw="raw" in request.GET)
    if status == 400 or (status == 409 and request.POST.get("comment")):
        context["typed"] = {
            "comment": request.POST.get("comment", ""),
            "flagged": "flag" in request.POST,
        }
    if status == 400 and len(context["criteria"]) > 1 and turn.state != Turn.State.RATED:
        spec = rater.campaign.rubric.spec
        context |= {
            "criteria": fields_of(spec, _answers_in(request.POST, rater)),
            "blank_scales": None,
        }
    return render(request, "annotation/item.html", context, status=status)


def _frame(rater: Rater) -> dict[str, Any]:
    return pages.frame(rater.campaign) | {"handle": rater.handle, "frame": "annotation/frame.html"}


def _own_turn(rater: Rater, number: str) -> Turn:
    return get_object_or_404(rater.turns, number=_number(number))


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise Http404
    return int(text)


def _refused(request: HttpRequest, message: str) -> HttpResponse:
    return render(request, "annotation/refused.html", {"message": message}, status=403)
