"""Answers that are formulas: reading one from a reply, and having Math-Verify compare two."""

import atexit
import json
import os
import re
import select
import subprocess
import sys
import threading

from persona_core.errors import FoilError
from persona_measures.measures.grading.markers import (
    closing_brace,
    closing_sentences,
    markers_last_first,
    sentence_end,
)
from persona_measures.measures.grading.outcome import Reading

SECONDS = 5
_SECONDS_TO_START = 120
_FORMULA = re.compile(
    r"\\[a-zA-Z]{2,}|[\^=√π]|\d ?[a-z]\b|[\w)] ?[-+*/] ?[\d(]|\d ?[-+*/] ?[a-z]\b|\d ?, ?-?\d"
    r"|^[a-z]$|\d_"
)
_PROSE = re.compile(r"(?<![\\a-zA-Z{])[a-zA-Z]{3,} [a-zA-Z]{2,}(?![^{]*\})")
_MATHS = re.compile(r"\$\$?(?P<a>[^$]{1,400})\$\$?|\\[(\[](?P<b>.{1,400}?)\\[)\]]", re.DOTALL)
_WRAPPING = " \n\t*_`:"
_COMPARER = """
import json, logging, resource, sys
from math_verify import LatexExtractionConfig, parse, verify
logging.disable()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def read(formula):
    return parse("$\\\\boxed{" + formula + "}$", [LatexExtractionConfig()], parsing_timeout=None)
verify(read("x+1"), read("1+x"), timeout_seconds=None)
print("true", flush=True)
for line in sys.stdin:
    formula, gold = map(read, json.loads(line))
    is_same = verify(gold, formula, timeout_seconds=None)
    if not is_same:
        is_unparsed = all(isinstance(part, str) for part in formula)
        is_same = None if is_unparsed else False
    print(json.dumps(is_same), flush=True)
"""


def is_formula(answer: str) -> bool:
    """Tell whether a right answer looks like a formula, and not like prose."""
    return len(answer) <= 400 and bool(_FORMULA.search(answer)) and not _PROSE.search(answer)


def read_expression(visible: str, text: str) -> Reading | None:
    """Read the formula that is boxed or announced, or else the only one in the closing sentence.

    `text` is the visible reply, folded.
    """
    return _announced_formula(visible, text) or _closing_formula(visible, text)


def _announced_formula(visible: str, text: str) -> Reading | None:
    """Read the last formula that is boxed, or follows words such as "the answer is"."""
    for marker in markers_last_first(text):
        if marker.rule == "boxed":
            span = (marker.end, closing_brace(text, marker.end))
        else:
            start = len(text) - len(text[marker.end :].lstrip(_WRAPPING))
            maths = _MATHS.match(text, start)
            if maths and re.match(r",? (?:or|and) ", text[maths.end() : maths.end() + 6]):
                return Reading(None, "hedge", maths.span(), explicit=True)
            span = _inside(maths) if maths else (start, sentence_end(text, start))
        formula = visible[slice(*span)].strip(_WRAPPING)
        if formula and (marker.rule == "boxed" or not _PROSE.search(formula)):
            return Reading(formula, marker.rule, span, explicit=True)
    return None


def _closing_formula(visible: str, text: str) -> Reading | None:
    """Read the only formula in the last sentence, or that sentence if it has no words."""
    for start, end in closing_sentences(text):
        sentence = visible[start:end].strip(_WRAPPING + ".")
        if not sentence:
            continue
        formulas = list(_MATHS.finditer(text, start, end))
        if len(formulas) == 1:
            span = _inside(formulas[0])
            return Reading(visible[slice(*span)].strip(), "closing_sentence", span)
        has_words = re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{3,}", sentence)
        if formulas or has_words or not re.search(r"[\d\\]", sentence):
            return None
        return Reading(sentence, "last_line", (start, end))
    return None


def _inside(maths: re.Match[str]) -> tuple[int, int]:
    """Return the span of a formula without its dollar signs or brackets."""
    return maths.span(maths.lastgroup or 0)


def is_equivalent(formula: str, gold: str) -> bool | None:
    """Tell whether two formulas are equal. None means it cannot be parsed, or took too long."""
    return "".join(formula.split()) == "".join(gold.split()) or _comparer.ask(formula, gold)


class _Comparer:
    """Math-Verify in a separate process, which is ended if a comparison takes too long.

    The library's time limit is a signal, which works only in the main thread and cannot stop a
    large power.
    """

    _process: subprocess.Popen[bytes] | None

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._end)
        os.register_at_fork(after_in_child=self._forget)

    def ask(self, formula: str, gold: str) -> bool | None:
        """Have the process compare two formulas, and start it first if need be."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            assert self._process and self._process.stdin
            self._process.stdin.write(json.dumps([formula, gold]).encode() + b"\n")
            self._process.stdin.flush()
            return self._answer(SECONDS)

    def _start(self) -> None:
        """Start the process, and wait until it is ready."""
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-c", _COMPARER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
        )
        if not self._answer(_SECONDS_TO_START):
            raise FoilError(
                "Math-Verify, which compares formulas, did not start. Install Foil again."
            )

    def _answer(self, seconds: float) -> bool | None:
        """Read the process's next answer. If none comes in time, end it and return None."""
        assert self._process and self._process.stdout
        ready, _, _ = select.select([self._process.stdout], [], [], seconds)
        line = self._process.stdout.readline() if ready else b""
        if not line:
            self._end()
            return None
        answer: bool | None = json.loads(line)
        return answer

    def _end(self) -> None:
        """Kill the process, if there is one."""
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _forget(self) -> None:
        """Start with no process. A forked child must not share its parent's."""
        self._lock = threading.Lock()
        self._process = None


_comparer = _Comparer()
