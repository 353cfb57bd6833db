"""Progress bars in a notebook's cell, drawn as plain HTML so that they need no widget."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from generation.pipeline.tallies import Tally
    from persona_site.running.following import Show


def notebook_bars() -> "Show | None":
    """Return a function that draws progress bars in a notebook's cell, or None elsewhere."""
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return None
    cell = ipython.display.display({"text/plain": "Starting."}, raw=True, display_id=True)

    def show(tallies: Mapping[str, "Tally"], final: bool) -> None:
        """Replace the cell's output with a bar for each kind of work. `final` is not needed."""
        counts = []
        bars = []
        for name, tally in tallies.items():
            count = f"{tally.done:,} of {tally.total:,} {name}"
            counts.append(count)
            bar = f'<progress value="{tally.ended}" max="{tally.total}"></progress>'
            bars.append(f"<div>{bar} {count}</div>")
        cell.update({"text/html": "".join(bars), "text/plain": ", ".join(counts)}, raw=True)

    return show
