"""Turning a model's Markdown and LaTeX into HTML that can do nothing but be read.

A rater must never score Foil's mistake. Whatever would lose or join a digit or a sign is shown as
its source.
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

# A text that is longer, or takes longer to format, is shown as its source.
_MAX_RENDERED_CHARACTERS = 50_000
_MAX_SECONDS = 2.0
# In a text that could make more cells than this, tables are left as they were written.
_MAX_TABLE_CELLS = 20_000

# One line of a sum that is written in a column.
_SUM_LINE = r"[ \t]*(?:[-−+×x*÷=][ \t]*)?\$?\d[\d.,]*[ \t]*"
# Code, a sum in a column, or a formula in any of the ways in which models mark one.
_SPECIAL = re.compile(
    # Most places can begin none of these, and the lookahead says so sooner.
    r"(?:^|(?=[`$\\]))(?:"
    r"(?P<code>```.{0,5000}?```|`[^`\n]{1,500}`)"
    rf"|(?P<column>^(?:{_SUM_LINE}\n){{2,20}}[ \t]*[-_=—–─]{{2,}}[ \t]*$(?:\n{_SUM_LINE}$)?)"
    r"|\$\$(?P<display>(?:\\.|[^$\\]){1,2000})\$\$"
    r"|\\\[(?P<bracket>.{1,2000}?)\\\]"
    r"|\\\((?P<paren>.{1,500}?)\\\)"
    r"|(?P<environment>\\begin\{(?P<name>[a-zA-Z]{1,12}\*?)\}.{1,2000}?\\end\{(?P=name)\})"
    r"|(?<![\\\w])\$(?P<dollar>(?![\s$])(?:\\\$|[^$\n]){1,300}?(?<![\s\\=+*/(,-]))\$(?![\w<])"
    r"|(?<![\\\w])\$ (?P<spaced>(?=[^$\n]{0,300}?(?:\\[a-z$]|[_^]))(?:\\\$|[^$\n]){1,300}?)"
    r" \$(?![\w<]| \d)"
    r"|(?P<boxed>\\boxed\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]{0,80}\}){0,80}\}){1,200}\})"
    r")",
    re.DOTALL | re.MULTILINE,
)
_BLOCK_FORMULAS = ("display", "bracket", "environment")
# Each part that Markdown must not touch is replaced by one character of this private-use plane.
_FIRST_PLACEHOLDER = 0xF0000
_PLACEHOLDER = re.compile("[\U000f0000-\U000fffff]")
# In "3*4 and 2**5" the stars are operators. Markdown would swallow them as emphasis.
_OPERATOR_STARS = re.compile(
    r"(?=\*)(?:"
    r"(?<=[\w)%])\*{1,2}(?=[\w($]|[-.]\d)"
    r"|(?<=[\d)%] )\*(?=[\d($]|[-.]\d)"
    r"|(?<=[\d)%])\*(?= [\d($])"
    r")"
)
# The numbers, signs and placeholders that the page must show just as the source has them.
_MUST_SURVIVE = re.compile(r"\d+|[+=<>×÷−]|-(?=[ \t]*\$?\d)|[\U000f0000-\U000fffff]")
# Whatever might mean something to Markdown: a sign, an odd space, or how a line begins or ends.
_MARKUP = re.compile(
    r"[`_\\|\0]|\*(?:(?<! \*)|(?! ))|[^\S \n]| $|^(?:[-+#~ ]|\d+[.)])", re.MULTILINE
)
_INLINE_TAG = re.compile(r"</?(?:em|strong|code|span|br)\b[^>]*>")
_MESSAGE = '<li class="{}"><span class="speaker">{}</span><div dir="auto">{}</div></li>'


def _open_list_item(
    renderer: Any, tokens: Sequence[Token], index: int, options: Any, environment: Any
) -> str:
    """Render the start of a list item, with its marker as it was written.

    The marker may be a minus sign, or a number that the browser would change. Only a star before a
    word is certainly a bullet.
    """
    marker = tokens[index].info + tokens[index].markup
    if marker == "*" and _opens_with_a_word(tokens, index):
        marker = "•"
    return f'<li><span class="marker">{marker}</span> '


def _opens_with_a_word(tokens: Sequence[Token], index: int) -> bool:
    """Tell whether the text of the list item at `index` begins with a letter."""
    # The item's text follows at once, or after the token that opens its paragraph.
    following = tokens[index + 1 : index + 3]
    return any(token.content.lstrip("*_")[:1].isalpha() for token in following)


def _markdown_parser() -> MarkdownIt:
    """Make a parser that lets through no raw HTML, and nothing that fetches or leads elsewhere."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.disable(
        ["image", "link", "autolink", "reference", "code", "lheading", "entity", "blockquote"]
    )
    parser.add_render_rule("list_item_open", _open_list_item)
    return parser


_without_tables = _markdown_parser()
_with_tables = _markdown_parser().enable("table")


def as_source(text: str) -> SafeString:
    """Return HTML that shows a text just as it was written."""
    if isinstance(text, Transcript):
        return _conversation_as_html(text, as_source)
    return mark_safe(f'<p class="plain">{html.escape(text)}</p>')


def rendered(text: str) -> SafeString:
    """Format a text. If that fails in any way, or takes too long, show its source."""
    if not isinstance(text, Transcript):
        return (
            as_source(text) if len(text) > _MAX_RENDERED_CHARACTERS else _formatted_or_source(text)
        )

    # A conversation has many messages, each of which could take all the time that one text may.
    give_up_at = time.monotonic() + _MAX_SECONDS

    def rendered_in_time(message: str) -> SafeString:
        return rendered(message) if time.monotonic() < give_up_at else as_source(message)

    return _conversation_as_html(text, rendered_in_time)


def _conversation_as_html(
    transcript: Transcript, as_html: Callable[[str], SafeString]
) -> SafeString:
    """Show a conversation as a list of messages.

    Each is rendered by itself, so that nothing in it can reach out of its box.
    """
    messages = []
    for message in transcript.turns:
        css_class = "own" if message.role == "assistant" else "other"
        content = as_html(message.content) if message.content else "(empty)"
        messages.append((css_class, message.name, content))
    return format_html('<ol class="talk">{}</ol>', format_html_join("", _MESSAGE, messages))


# Guidelines are the same for everyone, and an item's raters see it at about the same time.
@lru_cache(maxsize=256)
def _formatted_or_source(text: str) -> SafeString:
    """Format a text within the time limit, or else show its source."""
    try:
        return within(_MAX_SECONDS, lambda: _formatted(text))
    except (Exception, OutOfTime) as error:
        logger.warning(
            "A text of %d characters is shown as its source (%s).", len(text), type(error).__name__
        )
        return as_source(text)


def _formatted(text: str) -> SafeString:
    """Render a text's Markdown and formulas, or show its source if that would change a number."""
    if _PLACEHOLDER.search(text):
        return as_source(text)
    text = text.replace("\r\n", "\n")
    source, protected = _with_placeholders(text)
    page = _from_markdown(source) if _MARKUP.search(source) else _paragraphs(source)
    if page is None:
        return as_source(text)

    def put_back(placeholder: re.Match[str]) -> str:
        return protected[ord(placeholder[0]) - _FIRST_PLACEHOLDER]

    return mark_safe(_PLACEHOLDER.sub(put_back, page))


def _with_placeholders(text: str) -> tuple[str, list[str]]:
    """Replace what Markdown must not touch by placeholders. Returns the text, and their HTML."""
    protected: list[str] = []

    def placeholder_for(markup: str) -> str:
        protected.append(markup)
        return chr(_FIRST_PLACEHOLDER + len(protected) - 1)

    def protect(match: re.Match[str]) -> str:
        markup = _special_as_html(match)
        return match[0] if markup is None else placeholder_for(markup)

    source = _SPECIAL.sub(protect, text)
    source = _OPERATOR_STARS.sub(lambda stars: placeholder_for(stars[0]), source)
    # Two formulas in a row must not look like one.
    source = re.sub(rf"({_PLACEHOLDER.pattern})(?={_PLACEHOLDER.pattern})", r"\1 ", source)
    return source, protected


def _special_as_html(match: re.Match[str]) -> str | None:
    """Return the HTML of a formula or a sum in a column. Code and money are left to Markdown."""
    kind = match.lastgroup or ""
    if kind == "code" or (kind == "dollar" and _is_money(match[kind])):
        return None
    if kind == "column":
        return f'<span class="column">{html.escape(match[0])}</span>'
    markup = as_mathml(match[kind], block=kind in _BLOCK_FORMULAS)
    if not markup:
        markup = f'<span class="plain">{html.escape(match[0])}</span>'

    # A formula that touches a number must not become part of it. Five characters on each side are
    # enough to see past Markdown's marks for emphasis and code.
    before = match.string[max(match.start() - 5, 0) : match.start()]
    after = match.string[match.end() : match.end() + 5]
    if before.rstrip("`*_")[-1:].isdigit():
        markup = " " + markup
    if after.lstrip("`*_")[:1].isdigit():
        markup += " "
    return markup


def _is_money(between_dollars: str) -> bool:
    """Tell whether two dollar signs begin two prices, as in "$5 and $6", and not a formula."""
    begins_with_a_number = re.match(r"[\d.]", between_dollars)
    has_a_word = re.search(r"[A-Za-z]{2}", between_dollars)
    return bool(begins_with_a_number and has_a_word) and "\\" not in between_dollars


def _paragraphs(source: str) -> str:
    """Render a text that has no Markdown in it, as the parser would but many times sooner."""
    paragraphs = re.split(r"\n{2,}", escapeHtml(source).strip("\n"))
    with_breaks = [paragraph.replace("\n", "<br />\n") for paragraph in paragraphs if paragraph]
    return "".join(f"<p>{paragraph}</p>\n" for paragraph in with_breaks)


def _from_markdown(source: str) -> str | None:
    """Render Markdown, or return None if the page would lose or join a number or a sign."""
    # A short row is filled up to its table's width, so a few kilobytes can make millions of cells.
    lines = source.split("\n")
    possible_cells = max(line.count("|") for line in lines) * len(lines)
    parser = _with_tables if possible_cells <= _MAX_TABLE_CELLS else _without_tables
    page = parser.render(source)
    if not _is_faithful(source, page):
        return None
    # A model's headings are not headings of the page.
    page = re.sub(r"<(/?)h\d>", lambda tag: "</p>" if tag[1] else '<p class="heading">', page)
    # Pages allow no inline style, which is how Markdown aligns a column.
    page = re.sub(r'<(t[dh]) style="[^"]*">', r"<\1>", page)
    page = page.replace("<table>", '<div class="wide-table" tabindex="0"><table>')
    return page.replace("</table>", "</table></div>")


def _is_faithful(source: str, page: str) -> bool:
    """Tell whether a page shows the numbers and signs of its source, apart and in their order."""
    page_text = html.unescape(re.sub(r"<[^>]*>", "\n", _INLINE_TAG.sub("", page)))
    written = _MUST_SURVIVE.findall(source)
    shown = _MUST_SURVIVE.findall(page_text)
    # A dash before a bold number comes to look like a minus sign, so only losing one is a fault.
    if shown.count("-") < written.count("-"):
        return False
    if [mark for mark in written if mark != "-"] != [mark for mark in shown if mark != "-"]:
        return False
    # Markdown turns a line break inside backticks into a space, which would join two lines' digits.
    code_spans = re.findall(r"(?<!`)`[^`]+`(?!`)", source)
    return not any(re.search(r"\d[^\S\n]*\n\s*\d", span) for span in code_spans)
