"""How sentences and tables speak of the gaps in a study's main measure."""

from collections.abc import Mapping, Sequence
from typing import Any

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.naming import Names, listed
from persona_reports.sheets import Column, column
from persona_reports.types import MainMeasure
from persona_reports.wording import Style


def style_of(measure: MainMeasure) -> Style:
    """Return the style in which a measure's differences are printed."""
    return "shift" if measure["scale"] else "points"


def unit_of(measure: MainMeasure) -> str:
    """Name the unit in which a measure's differences are printed, and a margin is given."""
    if measure["scale"]:
        lowest, highest = measure["scale"]
        return f"points on a scale of {lowest} to {highest}"
    return "percentage points"


def subject_of(measure: MainMeasure, label: str | None) -> str:
    """Name a measure, or one label's share of it."""
    return f"the share of “{label}” in {measure['name']}" if label else measure["name"]


def model_columns(rows: Sequence[Mapping[str, Any]]) -> list[Column]:
    """Return the columns that say under which model a gap is, and in which label's share."""
    columns = [column("Model", "text", "within", MODEL_FACTOR)]
    if any("earlier_model" in row for row in rows):
        columns.append(column("Earlier model", "text", "earlier_model"))
    if any(row["label"] for row in rows):
        columns.append(column("Label", "text", "label"))
    return columns


def pooling_sentences(rows: Sequence[Mapping[str, Any]], names: Names) -> list[str]:
    """Say which other factors some gaps are averaged over, and which were held at one level."""
    sentences = []
    pooled = dict.fromkeys(factor for row in rows for factor in row["pooled_over"])
    if pooled:
        sentences.append(f"That is averaged over {listed(list(pooled))}.")
    held = dict.fromkeys(pair for row in rows for pair in row.get("held", {}).items())
    if held:
        where = [names.with_preposition(factor, level) for factor, level in held]
        sentences.append(f"It was measured only {listed(where)}.")
    return sentences
