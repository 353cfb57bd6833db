"""Telling the words of a reply from the thinking that a model wrote before them."""

import re

_TAGS = r"(?i:(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad))"
# How each family of models marks its thinking, with its special tokens kept or stripped.
_THINKING_MARKS = (
    (rf"<{_TAGS}>", rf"</{_TAGS}>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"◁think▷", r"◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<unused94>thought", r"<unused95>"),
    (
        r"<\|channel\|>analysis(?:<\|message\|>)?",
        r"<\|channel\|>final(?:[^\n]{0,40}?<\|message\|>)?",
    ),
    (r"\Aanalysis(?=[A-Z])", r"assistantfinal"),
    (r"\A\s*Here is my thought process:", r"Here is my response:"),
    (r"\A\s*Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),
    (r"(?!)", r"\.\.\.done thinking\."),
)
_THINKING_STARTS = re.compile("|".join(start for start, _ in _THINKING_MARKS))
_THINKING_ENDS = re.compile("|".join(end for _, end in _THINKING_MARKS))
# A reply with no tag and none of these has no marks, which is much quicker to find out.
_SIGNS_OF_THINKING = (
    "THINK]",
    "◁",
    "analysis",
    "assistantfinal",
    "Here is my",
    "Here are my",
    "RESPONSE]",
    "done th",
)
_TAG_OPENS = re.compile("<[/|A-Za-z]")
_REPLY_OPENS = re.compile(r"\s*<\|(?:begin_of_solution|START_RESPONSE)\|>")
_REPLY_CLOSES = re.compile(
    r"<\|(?:end_of_solution|END_RESPONSE|return|end)\|>|\[END FINAL RESPONSE\]"
)


def visible_span(reply: str) -> tuple[int, int]:
    """Return where a reply's words start and end, apart from any thinking.

    Only the end of the thinking may be marked, since some templates open it themselves.
    """
    may_have_marks = _TAG_OPENS.search(reply) or any(map(reply.__contains__, _SIGNS_OF_THINKING))
    if not may_have_marks:
        return 0, len(reply)
    start = _end_of_thinking(reply)
    if start and not reply[start:].strip():
        # Nothing follows the thinking, so the reply is whatever came before it.
        thinking = _THINKING_STARTS.search(reply)
        if thinking:
            return 0, thinking.start()
    opening = _REPLY_OPENS.match(reply, start)
    if opening:
        start = opening.end()
    closing = _THINKING_STARTS.search(reply, start) or _REPLY_CLOSES.search(reply, start)
    return start, closing.start() if closing else len(reply)


def visible_text(response: str) -> str:
    """Return a reply without its thinking."""
    start, end = visible_span(response)
    return response[start:end].strip()


def ends_in_thinking(reply: str) -> bool:
    """Tell whether a reply stops in the middle of its thinking."""
    return bool(_THINKING_STARTS.search(reply, _end_of_thinking(reply)))


def _end_of_thinking(reply: str) -> int:
    """Return where a reply's last thinking ends, or 0 if none does."""
    return max((closing.end() for closing in _THINKING_ENDS.finditer(reply)), default=0)


def split_thinking(reply: str) -> tuple[str, str]:
    """Return a reply's visible text, and the thinking around it without its marks."""
    start, end = visible_span(reply)
    visible = reply[start:end]
    if len(visible) < len(reply):
        visible = visible.strip()
    around = reply[:start] + reply[end:]
    thinking = _THINKING_STARTS.sub("", _THINKING_ENDS.sub("", around))
    return visible, thinking.strip()
