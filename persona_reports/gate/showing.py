"""A gate's answer as a table, and as text for a terminal."""

from persona_reports.gate.types import Gate, GatedGap
from persona_reports.render.claim_columns import LIMITED_TO
from persona_reports.render.text import as_text
from persona_reports.sections.main_gaps.wording import model_columns, style_of, unit_of
from persona_reports.sheets import Column, Sheet, column
from persona_stats.estimate import Estimate

_ORDER = ("exceeded", "undecided", "within")


def gate_sheet(gate: Gate) -> Sheet:
    """Return the table of the gaps, with those that did not pass first."""
    measure = gate["measure"]
    style = style_of(measure)
    rows = sorted(gate["gaps"], key=lambda gap: _ORDER.index(gap["verdict"]))
    columns = [
        column("Level", "text", "level"),
        column("Against", "text", "reference"),
        *model_columns(rows),
        Column("Change" if gate["against"] else "Gap", style, _difference),
        column("At least", style, "bounds", 0),
        column("At most", style, "bounds", 1),
        column("Verdict", "text", "verdict"),
        column("Caution", "text", "caution"),
    ]
    if any(map(LIMITED_TO.read, rows)):
        columns.append(LIMITED_TO)
    title = f"{'Changes in the gaps' if gate['against'] else 'Gaps'} in {measure['name']}"
    note = (
        f"Figures are in {unit_of(measure)}, with 95% intervals. The bounds allow for missing "
        f"replies, and each errs at most {100 * gate['error_rate']:.2g}% of the time."
    )
    note += " They leave room for a few extreme replies, and so can be wider than the interval."
    if any(gap["verdict"] == "undecided" and _is_beyond(gap, gate["limit"]) for gap in rows):
        note += (
            " A gap whose bounds lie beyond the margin is still undecided if that could be chance "
            "among so many bounds."
        )
    return Sheet("gaps", title, columns, rows, note)


def gate_text(gate: Gate) -> str:
    """Return the verdict, what would decide it, and the table."""
    lines = [gate["summary"]]
    lines += [f"- {need['text']}" for need in gate["needs"]]
    sheet = gate_sheet(gate)
    lines += [as_text([sheet]).rstrip(), sheet.note]
    return "\n".join(lines)


def _difference(gap: GatedGap) -> Estimate:
    return Estimate(**gap["difference"])


def _is_beyond(gap: GatedGap, limit: float) -> bool:
    """Tell whether both of a gap's bounds lie on one side of the margin, outside it."""
    if gap["bounds"] is None:
        return False
    low, high = gap["bounds"]
    return low > limit or high < -limit
