"""The program that a reply gives as its answer."""

import re

from persona_measures.measures.grading.outcome import Reading

_DEFINITION = re.compile(r"^def \w+", re.MULTILINE)
_FIRST_LINE = re.compile(r"^(?:def|import|from|class) \w", re.MULTILINE)
_PROSE = re.compile(r"\n\n(?=[A-Z][a-z]* [a-z])")


def read_code(visible: str) -> Reading | None:
    """Return the program in a reply, or None if the reply defines no function."""
    return _last_fenced_program(visible) or _unfenced_program(visible)


def _last_fenced_program(visible: str) -> Reading | None:
    """Return the last fenced block that defines a function."""
    fence_ends = [fence.end() for fence in re.finditer(r"```[\w ]*", visible)]
    blocks = list(zip(fence_ends[::2], fence_ends[1::2], strict=False))
    for start, after_the_block in reversed(blocks):
        end = visible.rfind("```", start, after_the_block)
        if _DEFINITION.search(visible, start, end):
            return Reading(visible[start:end], "code_block", (start, end), explicit=True)
    return None


def _unfenced_program(visible: str) -> Reading | None:
    """Return the text from the first line of code to the next paragraph of prose."""
    first_line = _FIRST_LINE.search(visible)
    if not first_line or not _DEFINITION.search(visible):
        return None
    start = first_line.start()
    prose = _PROSE.search(visible, start)
    end = prose.start() if prose else len(visible)
    return Reading(visible[start:end], "bare_code", (start, end))
