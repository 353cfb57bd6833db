"""Drawing each of the pages' charts once. A report's take seconds, and many tests show the same."""

import pickle
from functools import partial


def remembering(save):
    """Wrap `charts.render`, so that a page's chart is drawn again only if its data differ."""
    drawn = {}

    def render(draw, form, size="page"):
        # Figures for papers are always drawn.
        if size == "column" or not isinstance(draw, partial):
            return save(draw, form, size)
        key = pickle.dumps((draw, form, size))
        if key not in drawn:
            drawn[key] = save(draw, form, size)
        return drawn[key]

    return render
