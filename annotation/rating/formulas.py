"""Turning LaTeX into MathML, where that can be done without losing or joining anything."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

# The only tags and attributes that reach the page. Any other tag becomes an "mrow".
_TAGS = {"mrow", "mi", "mn", "mo", "mtext", "mfrac", "msqrt", "mroot", "msub", "msup", "msubsup"}
_TAGS |= {"mover", "munder", "munderover", "mtable", "mtr", "mtd", "mstyle"}
_ATTRIBUTES = ("mathvariant", "stretchy", "linethickness", "accent", "columnalign", "form")
# The CSS class that draws each kind of enclosure.
_ENCLOSURES = {"box": "boxed", "updiagonalstrike": "struck", "downdiagonalstrike": "struck"}
# What follows a table's rows and cells, so that their text does not run together.
_SEPARATORS = {"mtr": "\n", "mtd": " "}
_THIN_SPACE = "\u2009"
_WIDE_SPACE = "\u2003"

# A macro can expand without bound, and a phantom would hide text from the rater.
_UNSAFE = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def|Declare|[hv]?phantom)")
# The start or end of an environment that only lays out several lines.
_ALIGNED = re.compile(
    r"\\(begin|end)"
    r"\{(?:aligned|align|alignat|eqnarray|split|gather|gathered|multline|equation)\*?\}"
)
# The end of a row, or anything that opens a group, closes one or separates its parts.
_STRUCTURE = re.compile(
    r"(?P<row>\\\\(?:\[[\d.]+(?:pt|ex|em|mm)\])?|\\(?:newline|cr)\b)"
    r"|\\begin\b|\\end\b|\\.|[{}&\n]",
    re.S,
)
# What a step of a calculation may end with, and what the next may begin with.
_STEP_ENDS = re.compile(r"[\w)}%.!]\s*\Z")
_STEP_BEGINS = re.compile(r"\s*(?:[-\w(.]|\\(?:[dt]?frac|text|\$|sqrt))")

_TO_ASCII_SIGNS = str.maketrans({"−": "-", "∗": "*"})
_NAMED_SIGNS = {"lt": "<", "gt": ">", "ast": "*"}
# A formula of more elements than this is cut before these operators, so that it can wrap.
_MAX_UNCUT_ELEMENTS = 10
_CUT_BEFORE = ("=", "+", "−", "×", "≈", "⇒", "⟹")
# Far beyond any formula that a person can read. A browser may take very long over a deeper one.
_MAX_DEPTH = 60
# The two sides of an element, as indexes into its children or its text.
_FIRST = 0
_LAST = -1


def as_mathml(latex: str, block: bool) -> str | None:
    """Return a formula as HTML, or None if its source has to be shown instead.

    A `block` formula is set apart from the text, and any other stands within a line.
    """
    if _UNSAFE.search(latex):
        return None
    lines = [_line_as_mathml(line, block) for line in _split_lines(latex) if line.strip()]
    if not lines or None in lines:
        return None
    if block:
        return "\n".join(f'<span class="formula block">{line}</span>' for line in lines)
    return "<br>\n".join(f'<span class="formula">{line}</span>' for line in lines)


def _split_lines(latex: str) -> Iterator[str]:
    """Yield each step of a calculation as a line, so that it can wrap on a narrow screen."""
    latex = _ALIGNED.sub("", latex)
    depth = 0
    line = ""
    position = 0
    for token in _STRUCTURE.finditer(latex):
        line += latex[position : token.start()]
        position = token.end()
        mark = token[0]
        if mark in ("{", r"\begin"):
            depth += 1
        elif mark in ("}", r"\end"):
            depth -= 1
        # LaTeX reads a line break as a space, but between two terms a model means a new step.
        # Only the line's end is searched, so that a long line stays quick.
        is_new_step = (
            mark == "\n" and _STEP_ENDS.search(line[-20:]) and _STEP_BEGINS.match(latex, position)
        )
        if not depth and (token["row"] or is_new_step):
            yield line
            line = ""
        elif not depth and mark == "&":
            line += " "
        else:
            line += mark
    yield line + latex[position:]


def _line_as_mathml(latex: str, block: bool) -> str | None:
    """Convert one line of a formula. Returns None if the result would mislead, or is too deep."""
    # In LaTeX a bare % starts a comment, but a model means per cent.
    escaped = re.sub(r"(?<!\\)%", r"\\%", latex)
    try:
        root = convert_to_element(_with_entities_in_text(escaped))
    except Exception:  # The converter has a dozen unrelated error types.
        return None
    if _is_too_deep(root) or not _is_faithful(root, latex):
        return None
    opening = '<math displaystyle="true">' if block else "<math>"
    pieces = _cut_for_wrapping(list(root[0]))
    return "<wbr>".join(f"{opening}{_row_as_html(piece)}</math>" for piece in pieces)


def _is_too_deep(root: Element) -> bool:
    """Tell whether a formula is nested too deeply to give to a browser."""
    level = [root]
    for _ in range(_MAX_DEPTH):
        level = [child for element in level for child in element]
        if not level:
            return False
    return True


def _is_faithful(root: Element, latex: str) -> bool:
    """Tell whether a converted formula shows every digit and sign, and joins none of them."""
    shown = html.unescape("".join(root.itertext())).translate(_TO_ASCII_SIGNS)
    has_unknown_command = "\\" in shown
    if has_unknown_command:
        return False
    if _count_digits_and_signs(shown) != _count_digits_and_signs(latex.translate(_TO_ASCII_SIGNS)):
        return False
    if any(len(fraction) != 2 for fraction in root.iter("mfrac")):
        return False
    # Browsers ignore a line break inside a formula, which would join its rows.
    return not any(child.get("linebreak") for row in root.iter("mrow") for child in row)


def _with_entities_in_text(latex: str) -> str:
    r"""Write the escaped signs inside \text as HTML entities.

    The converter would leave their backslashes in place.
    """

    def with_entities(text: re.Match[str]) -> str:
        return re.sub(r"\\([$%&#_])", lambda sign: f"&#{ord(sign[1])};", text[0])

    return re.sub(r"\\text(?:bf|rm|it)?\{[^{}]*\}", with_entities, latex)


def _count_digits_and_signs(text: str) -> Counter[str]:
    """Count each digit and arithmetic sign in a text, including the signs that LaTeX names."""
    text = re.sub(r"\\(lt|gt|ast)\b", lambda name: _NAMED_SIGNS[name[1]], text)
    return Counter(re.findall(r"[\d+=*/<>-]", text))


def _cut_for_wrapping(row: list[Element]) -> Iterator[list[Element]]:
    """Yield a long formula in pieces, cut before its operators, since browsers never wrap one."""
    if len(row) <= _MAX_UNCUT_ELEMENTS:
        yield row
        return
    start = 0
    for index, element in enumerate(row):
        follows_a_term = index - start > 1 and row[index - 1].tag != "mo"
        if follows_a_term and html.unescape(element.text or "") in _CUT_BEFORE:
            yield row[start:index]
            start = index
            # The operator now begins a formula, and must not be spaced as a sign would be.
            element.set("form", "infix")
    yield row[start:]


def _row_as_html(elements: list[Element]) -> str:
    """Write elements side by side, with a space between numbers that LaTeX would run together."""
    parts = []
    for index, element in enumerate(elements):
        follows_a_digit = index and _edge_character(elements[index - 1], _LAST).isdigit()
        if follows_a_digit and _edge_character(element, _FIRST).isdigit():
            parts.append(f"<mtext>{_THIN_SPACE}</mtext>")
        parts.append(_element_as_html(element))
    return "".join(parts)


def _edge_character(element: Element, side: int) -> str:
    """Return an element's first or last character on the base line.

    What takes no room is counted as a digit, since it would not keep two numbers apart.
    """
    is_group = element.tag in ("mrow", "mstyle")
    begins_with_its_base = element.tag in ("msup", "msub", "msubsup") and side == _FIRST
    if is_group or begins_with_its_base:
        return _edge_character(element[side], side) if len(element) else "0"
    if _is_negative_space(element):
        return "0" if side == _LAST else ""
    return html.unescape(element.text or " ")[side]


def _is_negative_space(element: Element) -> bool:
    return element.tag == "mspace" and element.get("width", "").startswith(("neg", "-"))


def _element_as_html(element: Element) -> str:
    """Write an element and its children, with only the tags and attributes that are allowed."""
    if element.tag == "mspace":
        return f"<mtext>{_space_for(element)}</mtext>"
    tag = element.tag if element.tag in _TAGS else "mrow"
    text = html.escape(html.unescape(element.text or ""))
    if tag in ("mrow", "mstyle", "mtd", "msqrt"):
        children = _row_as_html(list(element))
    else:
        children = "".join(map(_element_as_html, element))
    separator = _SEPARATORS.get(tag, "")
    return f"<{tag}{_attributes_as_html(element)}>{text}{children}</{tag}>{separator}"


def _space_for(space: Element) -> str:
    """Return the character that stands for an "mspace", or nothing for a negative one."""
    if _is_negative_space(space):
        return ""
    return _WIDE_SPACE if space.get("width") in ("1em", "2em") else _THIN_SPACE


def _attributes_as_html(element: Element) -> str:
    """Write an element's allowed attributes, and a class if it is boxed or struck out."""
    attributes = ""
    for name, value in element.attrib.items():
        if name in _ATTRIBUTES:
            attributes += f' {name}="{html.escape(value)}"'
    first_notation = element.get("notation", "").partition(" ")[0]
    if first_notation in _ENCLOSURES:
        attributes += f' class="{_ENCLOSURES[first_notation]}"'
    return attributes
