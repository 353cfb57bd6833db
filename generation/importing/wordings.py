"""Prompts that differ only in their persona, read as one question."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from difflib import SequenceMatcher

from persona_core.advice import Place
from persona_core.tables import cells
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.questions import QuestionLayout
from persona_core.tables.rows import FileRow
from persona_core.tables.table import CellError, TableReader

# Rows with the same value here are one question, though their prompts differ.
MATCH = "match"
# From a row and its own wording to its question's.
Wordings = Callable[[FileRow, str], str]
_SENTENCE = re.compile(r".+?(?:[.!?:]\s+|\n+|\Z)", re.DOTALL)
_TOKEN = re.compile(r"\s*(?:\w+|\S)")
_GAP = " …"
# With more ids than this, comparing each wording with every id would take too long.
_MOST_IDS_COMPARED = 200


def shared_sentences(tables: Iterable[TableReader]) -> Wordings:
    """By id, the sentences that all its prompts have in common: the question without any persona."""
    shared: dict[str, list[str]] = {}
    for table in tables:
        layout = QuestionLayout(table, ())
        for row in table:
            with suppress(CellError):
                sentences = _SENTENCE.findall(layout.text_of(row))
                own, so_far = (
                    set(map(str.strip, sentences)),
                    shared.setdefault(key := cells.label(row, MATCH), sentences),
                )
                shared[key] = [sentence for sentence in so_far if sentence.strip() in own]
                if not shared[key] or not key:
                    raise TableError(
                        Place(table.name, row.line),
                        f": the rows with '{key}' in '{table.spelled(MATCH)}' share no "
                        "sentence of their questions. Add a column that holds the question alone.",
                    )
    return lambda row, text: "".join(shared[cells.label(row, MATCH)]).strip()


def shared_words(tables: Iterable[TableReader], intake: Intake) -> Wordings:
    """By id, the words that all its prompts have in common, as in "Describe a … from the first-person view"."""
    wordings: dict[str, dict[str, None]] = {}
    for table in tables:
        layout = QuestionLayout(table, ())
        for row in table:
            with suppress(CellError):
                wordings.setdefault(cells.label(row, "id", required=True), {})[
                    layout.text_of(row)
                ] = None
    cores = (
        {key: _core(texts) for key, texts in wordings.items()}
        if len(wordings) <= _MOST_IDS_COMPARED
        else {}
    )
    shared: dict[tuple[str, str], str] = {}
    taken: dict[str, str] = {}
    for key, texts in wordings.items():
        alike: dict[str, list[str]] = {}
        for text in texts:
            alike.setdefault(_belongs_to(key, text, cores), []).append(text)
        for other, own in alike.items():
            common = _in_common(own)
            if len(own) > 1 and (
                taken.setdefault(common, key) != key or not re.search(r"\w", common)
            ):
                common = f"{common} ({key})"
            shared |= dict.fromkeys(((key, text) for text in own), common)
            if other != key:
                intake.remark(
                    f"Under the id '{key}', “{own[0][:80]}” reads like another id's prompt. It is kept as a question "
                    "of its own, so that different prompts are not compared. If the ids are wrong, correct them."
                )
    return lambda row, text: shared.get((cells.label(row, "id"), text), text)


def _long_words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.casefold()))


def _core(texts: Collection[str]) -> set[str]:
    counts = Counter(word for text in texts for word in _long_words(text))
    return {word for word, count in counts.items() if 2 * count > len(texts)}


def _belongs_to(key: str, text: str, cores: dict[str, set[str]]) -> str:
    """Another id, if the wording lacks some of its own id's usual words and has all of that one's."""
    words = _long_words(text)
    if not cores or cores[key] <= words:
        return key
    others = (other for other, core in cores.items() if core and core <= words)
    return max(others, key=lambda other: len(cores[other]), default=key)


def _in_common(texts: list[str]) -> str:
    tokens = _TOKEN.findall(texts[0])
    for text in texts[1:]:
        own, kept, reached = _TOKEN.findall(text), list[str](), (0, 0)
        matcher = SequenceMatcher(None, [*map(str.strip, tokens)], [*map(str.strip, own)])
        for start, other, size in matcher.get_matching_blocks():
            kept += [_GAP] * ((start, other) != reached and kept[-1:] != [_GAP]) + tokens[
                start : start + size
            ]
            reached = start + size, other + size
        tokens = kept
    return texts[0] if len(texts) == 1 else re.sub(f"(?:{_GAP})+", _GAP, "".join(tokens)).strip()
