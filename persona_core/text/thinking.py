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
_THINKING_STARTS, _THINKING_ENDS = (
    re.compile("|".join(marks)) for marks in zip(*_THINKING_MARKS, strict=True)
)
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
    """Where a reply's own words lie, past any thinking. Some templates open the thinking themselves."""
    if not (_TAG_OPENS.search(reply) or any(map(reply.__contains__, _SIGNS_OF_THINKING))):
        return 0, len(reply)
    start = _end_of_thinking(reply)
    if start and not reply[start:].strip() and (afterthought := _THINKING_STARTS.search(reply)):
        return 0, afterthought.start()
    if wrapper := _REPLY_OPENS.match(reply, start):
        start = wrapper.end()
    after = _THINKING_STARTS.search(reply, start) or _REPLY_CLOSES.search(reply, start)
    return start, after.start() if after else len(reply)


def visible_text(response: str) -> str:
    start, end = visible_span(response)
    return response[start:end].strip()


def ends_in_thinking(reply: str) -> bool:
    return bool(_THINKING_STARTS.search(reply, _end_of_thinking(reply)))


def _end_of_thinking(reply: str) -> int:
    return max((closing.end() for closing in _THINKING_ENDS.finditer(reply)), default=0)


def split_thinking(reply: str) -> tuple[str, str]:
    """The visible text and the inline thinking."""
    start, end = visible_span(reply)
    thinking = _THINKING_STARTS.sub("", _THINKING_ENDS.sub("", reply[:start] + reply[end:]))
    visible = reply[start:end]
    return visible if len(visible) == len(reply) else visible.strip(), thinking.strip()
