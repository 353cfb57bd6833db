"""The program that a reply gives as its answer."""

import re

from persona_measures.measures.grading.outcome import Reading

_DEFINITION = re.compile(r"^def \w+", re.MULTILINE)
_FIRST_LINE = re.compile(r"^(?:def|import|from|class) \w", re.MULTILINE)
_PROSE = re.compile(r"\n\n(?=[A-Z][a-z]* [a-z])")


def read_code(visible: str) -> Reading | None:
    """The last fenced block that defines a function; with no fences, the code up to the next paragraph of prose."""
    fences = [fence.end() for fence in re.finditer(r"```[\w ]*", visible)]
    blocks = [
        (start, visible.rfind("```", start, end))
        for start, end in zip(fences[::2], fences[1::2], strict=False)
    ]
    for start, end in reversed(blocks):
        if _DEFINITION.search(visible, start, end):
            return Reading(visible[start:end], "code_block", (start, end), explicit=True)
    if not _DEFINITION.search(visible) or not (first := _FIRST_LINE.search(visible)):
        return None
    end = prose.start() if (prose := _PROSE.search(visible, first.start())) else len(visible)
    return Reading(visible[first.start() : end], "bare_code", (first.start(), end))
