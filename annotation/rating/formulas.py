"""LaTeX as MathML, where that can be done without losing or joining anything."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

_TAGS = {"mrow", "mi", "mn", "mo", "mtext", "mfrac", "msqrt", "mroot", "msub", "msup", "msubsup"}
_TAGS |= {"mover", "munder", "munderover", "mtable", "mtr", "mtd", "mstyle"}
_ATTRIBUTES = ("mathvariant", "stretchy", "linethickness", "accent", "columnalign", "form")
_ENCLOSURES = {"box": "boxed", "updiagonalstrike": "struck", "downdiagonalstrike": "struck"}
# A macro can expand without bound, and a phantom would hide text from the rater.
_UNSAFE = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def|Declare|[hv]?phantom)")
_ALIGNED = re.compile(
    r"\\(begin|end)\{(?:aligned|align|alignat|eqnarray|split|gather|gathered|multline|equation)\*?\}"
)
_STRUCTURE = re.compile(
    r"(?P<row>\\\\(?:\[[\d.]+(?:pt|ex|em|mm)\])?|\\(?:newline|cr)\b)|\\begin\b|\\end\b|\\.|[{}&\n]",
    re.S,
)
# LaTeX reads a line break as a space, but between two terms a model means a new step.
_STEP_ENDS, _STEP_BEGINS = (
    re.compile(r"[\w)}%.!]\s*\Z"),
    re.compile(r"\s*(?:[-\w(.]|\\(?:[dt]?frac|text|\$|sqrt))"),
)
_SIGNS = str.maketrans({"−": "-", "∗": "*"})
_BREAKS_BEFORE = ("=", "+", "−", "×", "≈", "⇒", "⟹")
_LONG = 10
# Far beyond any formula that a person can read. A browser may take very long to lay out a deeper one.
_DEEPEST = 60


def as_mathml(latex: str, block: bool) -> str | None:
    """None if the source has to be shown instead."""
    if _UNSAFE.search(latex):
        return None
    lines = [_line(line, block) for line in _lines(latex) if line.strip()]
    if not lines or None in lines:
        return None
    wrapped = [f'<span class="formula{" block" * block}">{line}</span>' for line in lines]
    return ("\n" if block else "<br>\n").join(wrapped)


def _lines(latex: str) -> Iterator[str]:
    """Aligned steps become lines of their own, so that each can wrap on a narrow screen."""
    latex, depth, line, position = _ALIGNED.sub("", latex), 0, "", 0
    for token in _STRUCTURE.finditer(latex):
        line, position, mark = line + latex[position : token.start()], token.end(), token[0]
        depth += (mark in ("{", r"\begin")) - (mark in ("}", r"\end"))
        new_step = (
            mark == "\n" and _STEP_ENDS.search(line[-20:]) and _STEP_BEGINS.match(latex, position)
        )
        if not depth and (token["row"] or new_step):
            yield line
            line = ""
        else:
            line += " " if mark == "&" and not depth else mark
    yield line + latex[position:]


def _line(latex: str, block: bool) -> str | None:
    try:
        # In LaTeX a bare % starts a comment; a model means per cent.
        root = convert_to_element(_without_dollars_in_text(re.sub(r"(?<!\\)%", r"\\%", latex)))
    except Exception:  # The converter has a dozen unrelated error types.
        return None
    if _is_too_deep(root):
        return None
    written = html.unescape("".join(root.itertext())).translate(_SIGNS)
    if "\\" in written or _digits_and_signs(written) != _digits_and_signs(latex.translate(_SIGNS)):
        return None
    if any(len(each) != 2 for each in root.iter("mfrac")) or any(
        _joins_rows(each) for each in root.iter("mrow")
    ):
        return None
    style = ' displaystyle="true"' * block
    return "<wbr>".join(f"<math{style}>{_row(piece)}</math>" for piece in _pieces(list(root[0])))


def _is_too_deep(root: Element) -> bool:
    level = [root]
    for _ in range(_DEEPEST):
        level = [child for element in level for child in element]
        if not level:
            return False
    return True


def _without_dollars_in_text(latex: str) -> str:
    """The converter leaves the backslash of an escaped sign in place inside \\text."""
    return re.sub(
        r"\\text(?:bf|rm|it)?\{[^{}]*\}",
        lambda text: re.sub(r"\\([$%&#_])", lambda m: f"&#{ord(m[1])};", text[0]),
        latex,
    )


def _digits_and_signs(text: str) -> Counter[str]:
    return Counter(
        re.findall(
            r"[\d+=*/<>-]",
            re.sub(r"\\(?:lt|gt|ast)\b", lambda m: {"l": "<", "g": ">", "a": "*"}[m[0][1]], text),
        )
    )


def _joins_rows(row: Element) -> bool:
    """Browsers ignore a line break inside a formula."""
    return any(child.get("linebreak") for child in row)


def _pieces(row: list[Element]) -> Iterator[list[Element]]:
    """Browsers never wrap a formula, so a long one is cut before its operators."""
    start = 0
    for index, element in enumerate(row if len(row) > _LONG else ()):
        if (
            index - start > 1
            and row[index - 1].tag != "mo"
            and html.unescape(element.text or "") in _BREAKS_BEFORE
        ):
            yield row[start:index]
            start = index
            element.set("form", "infix")
    yield row[start:]


def _row(elements: list[Element]) -> str:
    """Two numbers that stand side by side are kept apart, where LaTeX would run them together."""
    parts = []
    for index, element in enumerate(elements):
        if index and _edge(elements[index - 1], -1).isdigit() and _edge(element, 0).isdigit():
            parts.append("<mtext>\u2009</mtext>")
        parts.append(_serialised(element))
    return "".join(parts)


def _edge(element: Element, side: int) -> str:
    if element.tag in ("mrow", "mstyle") or (
        element.tag in ("msup", "msub", "msubsup") and side == 0
    ):
        return _edge(element[side], side) if len(element) else "0"
    if element.tag == "mspace" and element.get("width", "").startswith(("neg", "-")):
        return "0" if side else ""
    return html.unescape(element.text or " ")[side]


def _serialised(element: Element) -> str:
    if element.tag == "mspace":
        width = element.get("width", "")
        space = (
            ""
            if width.startswith(("neg", "-"))
            else "\u2003"
            if width in ("1em", "2em")
            else "\u2009"
        )
        return f"<mtext>{space}</mtext>"
    tag = element.tag if element.tag in _TAGS else "mrow"
    attributes = "".join(
        f' {name}="{html.escape(v)}"' for name, v in element.attrib.items() if name in _ATTRIBUTES
    )
    if enclosure := _ENCLOSURES.get(element.get("notation", "").partition(" ")[0]):
        attributes += f' class="{enclosure}"'
    children = (
        _row(list(element))
        if tag in ("mrow", "mstyle", "mtd", "msqrt")
        else "".join(map(_serialised, element))
    )
    end = {"mtr": "\n", "mtd": " "}.get(tag, "")
    return f"<{tag}{attributes}>{html.escape(html.unescape(element.text or ''))}{children}</{tag}>{end}"
