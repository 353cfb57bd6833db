"""What every finish reason and every error of a model's server means."""

import os
import re
from typing import Literal, NamedTuple

# How a reply ended. "interrupted" means that the server gave up half-way, and may do better next
# time. "unusable" means that it is no reply in words.
Ending = Literal["whole", "cut_off", "filtered", "refused", "interrupted", "unusable", "unknown"]
# Why there is no reply.
Trouble = Literal[
    "no_credit", "no_model", "bad_key", "redirect", "throttled", "transient", "rejected"
]

_FINISH_REASONS: dict[Ending, str] = {
    "whole": "stop eos eos_token end_turn stop_sequence complete completed",
    "cut_off": (
        "length max_tokens max_output_tokens model_length model_context_window_exceeded repetition"
    ),
    "filtered": (
        "content_filter safety recitation prohibited_content blocklist spii sensitive "
        "guardrail_intervened"
    ),
    "refused": "refusal",
    "interrupted": (
        "error abort insufficient_system_resource network_error timeout other pause_turn"
    ),
    "unusable": "tool_calls tool_use function_call malformed_function_call",
}
_ENDINGS: dict[str, Ending] = {
    word: ending for ending, words in _FINISH_REASONS.items() for word in words.split()
}


class _ErrorRule(NamedTuple):
    """One way in which servers word an error, and what it means."""

    meaning: Ending | Trouble
    # Empty for any status.
    statuses: range | tuple[int, ...] = ()
    # A regular expression for the error's type, code and message. Empty for any.
    signs: str = ""


# The first that fits gives an error its meaning.
_ERROR_RULES = (
    # OpenRouter's way to say that the calls in flight have reserved all of the credit.
    _ErrorRule("throttled", (402,), "retry-after$"),
    _ErrorRule("no_credit", (402,)),
    _ErrorRule(
        "no_credit",
        signs="insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded"
        "|billing_not_active|billing_hard_limit|credit balance is too low"
        "|insufficient (credits?|balance|funds)",
    ),
    _ErrorRule("rejected", (429,), "request too large"),
    _ErrorRule("throttled", (429,)),
    _ErrorRule("transient", (408, 409, 425, 498)),
    _ErrorRule("transient", range(500, 1000)),
    _ErrorRule("cut_off", (400,), "could not finish the message because max_tokens"),
    _ErrorRule(
        "filtered",
        signs=r"^\S+ (content_filter|content_policy_violation|data_inspection_failed) "
        "|violates usage guidelines|content exists risk|blocked by content filtering",
    ),
    _ErrorRule("filtered", (400,), "invalid_prompt .*(flagged|policy|safety)"),
    _ErrorRule("filtered", (403,), "flagged|moderation"),
    # Together's status for a prompt that is too long.
    _ErrorRule("rejected", (403,), "context length|max_(new_)?tokens"),
    _ErrorRule("no_model", (404, 405)),
    _ErrorRule(
        "no_model",
        signs=r"model_not_found|model_decommissioned|(unknown|invalid|no such|not a valid) model"
        r"|\bmodel\b.{0,200}(does not exist|not found)|model not exist|pinned to",
    ),
    _ErrorRule("bad_key", (401, 403)),
    _ErrorRule("bad_key", signs="invalid_api_key|api[ _]key (is )?(not valid|invalid|expired)"),
    _ErrorRule("redirect", range(300, 400)),
)


def ending_of(finish_reason: str | None) -> Ending:
    """Return what a finish reason means. With none, as from many servers, a reply is whole.

    FOIL_FINISH_REASONS may list further reasons that mean a whole reply.
    """
    if not finish_reason:
        return "whole"
    # Gemini adds a cause, as in "content_filter: RECITATION".
    word = finish_reason.partition(":")[0].strip().lower()
    if word in _ENDINGS:
        return _ENDINGS[word]
    declared_whole = os.environ.get("FOIL_FINISH_REASONS", "").lower().split(",")
    return "whole" if word in map(str.strip, declared_whole) else "unknown"


def meaning_of_error(status: int, signs: str) -> Ending | Trouble:
    """Return what a server's error means.

    `signs` are its type, code and message, and then "retry-after" if that header was sent.
    """
    for error in _ERROR_RULES:
        has_the_status = not error.statuses or status in error.statuses
        if has_the_status and re.search(error.signs, signs, re.IGNORECASE):
            return error.meaning
    return "rejected"
