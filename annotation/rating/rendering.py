"""A model's Markdown and LaTeX as HTML that can do nothing but be read.

A rater must never score Foil's mistake. Whatever would lose or join a digit or a sign is shown as its source.
"""

import html
import logging
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token

from annotation.rating.formulas import as_mathml
from annotation.rating.time_limit import OutOfTime, within
from persona_core.text.conversations import Transcript

logger = logging.getLogger(__name__)

_LONGEST_RENDERED = 50_000
_MOST_SECONDS = 2.0
_MOST_CELLS = 20_000
_SUM_LINE = r"[ \t]*(?:[-−+×x*÷=][ \t]*)?\$?\d[\d.,]*[ \t]*"
_SPECIAL = re.compile(
    # Most places can begin none of these, and the lookahead says so sooner.
    r"(?:^|(?=[`$\\]))(?:(?P<code>```.{0,5000}?```|`[^`\n]{1,500}`)"
    rf"|(?P<column>^(?:{_SUM_LINE}\n){{2,20}}[ \t]*[-_=—–─]{{2,}}[ \t]*$(?:\n{_SUM_LINE}$)?)"
    r"|\$\$(?P<display>(?:\\.|[^$\\]){1,2000})\$\$|\\\[(?P<bracket>.{1,2000}?)\\\]|\\\((?P<paren>.{1,500}?)\\\)"
    r"|(?P<environment>\\begin\{(?P<name>[a-zA-Z]{1,12}\*?)\}.{1,2000}?\\end\{(?P=name)\})"
    r"|(?<![\\\w])\$(?P<dollar>(?![\s$])(?:\\\$|[^$\n]){1,300}?(?<![\s\\=+*/(,-]))\$(?![\w<])"
    r"|(?<![\\\w])\$ (?P<spaced>(?=[^$\n]{0,300}?(?:\\[a-z$]|[_^]))(?:\\\$|[^$\n]){1,300}?) \$(?![\w<]| \d)"
    r"|(?P<boxed>\\boxed\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]{0,80}\}){0,80}\}){1,200}\}))",
    re.DOTALL | re.MULTILINE,
)
# Each part that Markdown must not touch is replaced by one character of this private-use plane.
_FIRST_PLACE = 0xF0000
_PLACE = re.compile("[\U000f0000-\U000fffff]")
# In "3*4 and 2**5" the stars are operators; Markdown would swallow them as emphasis.
_STARS = re.compile(
    r"(?=\*)(?:(?<=[\w)%])\*{1,2}(?=[\w($]|[-.]\d)|(?<=[\d)%] )\*(?=[\d($]|[-.]\d)|(?<=[\d)%])\*(?= [\d($]))"
)
_MUST_SURVIVE = re.compile(r"\d+|[+=<>×÷−]|-(?=[ \t]*\$?\d)|[\U000f0000-\U000fffff]")
# Whatever might mean something to Markdown: a sign, an odd space, or the way in which a line begins or ends.
_MARKUP = re.compile(
    r"[`_\\|\0]|\*(?:(?<! \*)|(?! ))|[^\S \n]| $|^(?:[-+#~ ]|\d+[.)])", re.MULTILINE
)
_INLINE_TAG = re.compile(r"</?(?:em|strong|code|span|br)\b[^>]*>")


def _list_item(
    renderer: Any, tokens: Sequence[Token], index: int, options: Any, environment: Any
) -> str:
    """The marker stays as it was written: it may be a minus sign, or a number that the browser would change."""
    marker = tokens[index].info + tokens[index].markup
    return f'<li><span class="marker">{"•" if marker == "*" and _opens_with_a_word(tokens, index) else marker}</span> '


def _opens_with_a_word(tokens: Sequence[Token], index: int) -> bool:
    return any(token.content.lstrip("*_")[:1].isalpha() for token in tokens[index + 1 : index + 3])


# No raw HTML, and nothing that fetches or leads elsewhere.
_without_tables, _with_tables = (
    MarkdownIt("commonmark", {"html": False, "breaks": True}) for _ in range(2)
)
for _markdown in (_without_tables, _with_tables.enable("table")):
    _markdown.disable(
        ["image", "link", "autolink", "reference", "code", "lheading", "entity", "blockquote"]
    )
    _markdown.add_render_rule("list_item_open", _list_item)


def _conversation(transcript: Transcript, show: Callable[[str], SafeString]) -> SafeString:
    """Each turn is rendered by itself, so nothing in it can reach out of its box."""
    turns = (
        (
            "own" if each.role == "assistant" else "other",
            each.name,
            show(each.content) if each.content else "(empty)",
        )
        for each in transcript.turns
    )
    one = '<li class="{}"><span class="speaker">{}</span><div dir="auto">{}</div></li>'
    return format_html('<ol class="talk">{}</ol>', format_html_join("", one, turns))


def as_source(text: str) -> SafeString:
    if isinstance(text, Transcript):
        return _conversation(text, as_source)
    return mark_safe(f'<p class="plain">{html.escape(text)}</p>')


def rendered(text: str) -> SafeString:
    """Format a text. If that fails in any way, or takes too long, show its source."""
    if not isinstance(text, Transcript):
        return as_source(text) if len(text) > _LONGEST_RENDERED else _formatted_or_source(text)
    # A conversation has many turns, each of which could take all the time that one text may.
    give_up_at = time.monotonic() + _MOST_SECONDS
    return _conversation(
        text, lambda turn: rendered(turn) if time.monotonic() < give_up_at else as_source(turn)
    )


# Guidelines are the same for everyone, and an item's raters see it at about the same time.
@lru_cache(maxsize=256)
def _formatted_or_source(text: str) -> SafeString:
    try:
        return within(_MOST_SECONDS, lambda: _formatted(text))
    except (Exception, OutOfTime) as error:
        logger.warning(
            "A text of %d characters is shown as its source (%s).", len(text), type(error).__name__
        )
        return as_source(text)


def _formatted(text: str) -> SafeString:
    if _PLACE.search(text):
        return as_source(text)
    kept: list[str] = []

    def set_aside(markup: str) -> str:
        kept.append(markup)
        return chr(_FIRST_PLACE + len(kept) - 1)

    def protect(match: re.Match[str]) -> str:
        kind = match.lastgroup or ""
        if kind == "code" or (kind == "dollar" and _is_money(match[kind])):
            return match[0]
        if kind == "column":
            return set_aside(f'<span class="column">{html.escape(match[0])}</span>')
        formula = as_mathml(match[kind], block=kind in ("display", "bracket", "environment"))
        # A formula that touches a number must not become part of it.
        sides = (
            text[max(match.start() - 5, 0) : match.start()][::-1],
            text[match.end() : match.end() + 5],
        )
        before, after = (" " * side.lstrip("`*_")[:1].isdigit() for side in sides)
        return set_aside(
            before + (formula or f'<span class="plain">{html.escape(match[0])}</span>') + after
        )

    text = text.replace("\r\n", "\n")
    source = _STARS.sub(lambda stars: set_aside(stars[0]), _SPECIAL.sub(protect, text))
    source = re.sub(rf"({_PLACE.pattern})(?={_PLACE.pattern})", r"\1 ", source)
    if (page := _from_markdown(source) if _MARKUP.search(source) else _paragraphs(source)) is None:
        return as_source(text)
    return mark_safe(_PLACE.sub(lambda place: kept[ord(place[0]) - _FIRST_PLACE], page))


def _paragraphs(source: str) -> str:
    """What the parser makes of a text with no Markdown in it, many times sooner."""
    paragraphs = filter(None, re.split(r"\n{2,}", escapeHtml(source).strip("\n")))
    return "".join(
        "<p>" + paragraph.replace("\n", "<br />\n") + "</p>\n" for paragraph in paragraphs
    )


def _from_markdown(source: str) -> str | None:
    # A short row is filled up to its table's width, so a few kilobytes can ask for millions of cells.
    lines = source.split("\n")
    tidy = max(line.count("|") for line in lines) * len(lines) <= _MOST_CELLS
    page = (_with_tables if tidy else _without_tables).render(source)
    if not _is_faithful(source, page):
        return None
    page = re.sub(r"<(/?)h\d>", lambda tag: "</p>" if tag[1] else '<p class="heading">', page)
    page = re.sub(r'<(t[dh]) style="[^"]*">', r"<\1>", page)
    return page.replace("<table>", '<div class="wide-table" tabindex="0"><table>').replace(
        "</table>", "</table></div>"
    )


def _is_faithful(source: str, page: str) -> bool:
    shown = html.unescape(re.sub(r"<[^>]*>", "\n", _INLINE_TAG.sub("", page)))
    written, read = _MUST_SURVIVE.findall(source), _MUST_SURVIVE.findall(shown)
    # A dash before a bold number comes to look like a minus sign, so only the loss of one is a fault.
    same = [mark for mark in written if mark != "-"] == [mark for mark in read if mark != "-"]
    # Markdown turns a line break inside backticks into a space.
    joins_lines = any(
        re.search(r"\d[^\S\n]*\n\s*\d", span) for span in re.findall(r"(?<!`)`[^`]+`(?!`)", source)
    )
    return same and read.count("-") >= written.count("-") and not joins_lines


def _is_money(between_dollars: str) -> bool:
    return bool(
        re.match(r"[\d.]", between_dollars) and re.search(r"[A-Za-z]{2}", between_dollars)
    ) and ("\\" not in between_dollars)
