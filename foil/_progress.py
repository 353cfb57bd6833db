"""A progress bar in a notebook's cell. It needs no widget."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from generation.pipeline.tallies import Tally
    from persona_site.running.following import Show


def notebook_bars() -> "Show | None":
    """None outside a notebook."""
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    cell = ipython.display.display({"text/plain": "Starting."}, raw=True, display_id=True)

    def show(tallies: Mapping[str, "Tally"], final: bool) -> None:
        counts = {
            name: f"{tally.done:,} of {tally.total:,} {name}" for name, tally in tallies.items()
        }
        bars = (
            f'<div><progress value="{tally.ended}" max="{tally.total}"></progress> {counts[name]}</div>'
            for name, tally in tallies.items()
        )
        cell.update(
            {"text/html": "".join(bars), "text/plain": ", ".join(counts.values())}, raw=True
        )

    return show
