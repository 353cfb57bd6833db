"""Drawing charts with matplotlib.

The colours are Okabe and Ito's, and never the only cue. Height grows with the number of rows.
"""

import base64
import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from persona_measures.measures.grading.outcome import OUTCOMES
from persona_stats.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX"
# A colour and a hatching for each of OUTCOMES.
_OUTCOME_STYLES = (
    ("#0072B2", ""),
    ("#D9D9D9", ""),
    ("#E69F00", "///"),
    ("#CC79A7", "..."),
    ("#333333", ""),
    ("#009E73", "xxx"),
)
# In characters.
_MAX_LABEL_LENGTH = 60
_STYLE: Any = {
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "foil",
    "axes.edgecolor": "#999999",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "hatch.color": "white",
}
Size = Literal["page", "half page", "column"]
# The widest that a figure may be, in inches. A column is that of a two-column paper.
_SIZES: dict[Size, Any] = {
    "page": {"figure.figsize": (30, 1)},
    "half page": {"figure.figsize": (5.6, 1)},
    "column": {"figure.figsize": (3.3, 1), "font.size": 7, "pdf.fonttype": 42},
}
# matplotlib's settings are global, and the web server has threads.
_drawing = threading.Lock()

# A chart that has not been drawn yet. `render` draws it, with the settings for its size.
Drawing = Callable[[], "Figure"]


def render(draw: Drawing, form: str, size: Size = "page") -> bytes:
    """Draw a chart, and return the bytes of its file. `form` is "svg" or "pdf"."""
    import matplotlib

    # With no date in it, the same chart is always the same bytes.
    metadata = {"Date" if form == "svg" else "CreationDate": None}
    file = io.BytesIO()
    with _drawing, matplotlib.rc_context(_STYLE | _SIZES[size]), warnings.catch_warnings():
        # A missing glyph does no harm, since the browser chooses the fonts for SVG text.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(file, format=form, metadata=metadata)
    return file.getvalue()


def as_data_url(draw: Drawing, size: Size = "page") -> str:
    """Draw a chart as SVG, and return a `data:` URL that holds it."""
    return "data:image/svg+xml;base64," + base64.b64encode(render(draw, "svg", size)).decode()


def forest(
    labels: Sequence[str],
    series: Mapping[str, Sequence[Estimate | None]],
    axis: str,
    *,
    factor: float = 1,
    line_at: float | None = None,
    limits: Sequence[float] | None = None,
    side_by_side: bool = True,
) -> "Figure":
    """Draw a row for each label, with a point and its interval for each series.

    `axis` is the title of the horizontal axis, and `limits` its range. The estimates are multiplied
    by `factor`, and `line_at` places a vertical line. With `side_by_side`, each series has a
    separate slot within a row. If all labels are empty, the rows are packed tightly.
    """
    # A series keeps its colour and its legend when the others are empty.
    style_by_name = {name: index for index, name in enumerate(series)}
    shown_names = [
        name
        for name, estimates in series.items()
        if any(estimate and estimate.known for estimate in estimates)
    ]
    slots = len(shown_names) if side_by_side else 1
    is_labelled = any(labels)
    # In inches. Rows without labels share three inches, however many there are.
    row_height = 0.16 + 0.09 * slots if is_labelled else 3 / len(labels)
    figure, axes = _figure_of_rows(labels, row_height)

    for index, name in enumerate(shown_names):
        # The slots are centred on the row, and together take 60% of its height.
        offset = (index % slots - (slots - 1) / 2) * 0.6 / slots
        points = [
            (row + offset, estimate.estimate, estimate.low, estimate.high)
            for row, estimate in enumerate(series[name])
            if estimate and estimate.known
        ]
        places, middles, lows, highs = np.array(points).T
        colour = _colour(style_by_name[name])
        line_width = 1.5 if is_labelled else 0.5
        axes.hlines(places, lows * factor, highs * factor, color=colour, linewidth=line_width)
        axes.plot(
            middles * factor,
            places,
            _marker(style_by_name[name]),
            color=colour,
            markersize=5 if is_labelled else 2,
            label=_shortened(name),
        )

    if line_at is not None:
        axes.axvline(line_at, color="#555555", linewidth=0.9)
    if limits:
        axes.set_xlim(*_with_margin(limits))
    # About nine characters of the title fit in an inch.
    axes.set_xlabel(textwrap.fill(axis, round(_max_width() * 9)))
    if shown_names and len(series) > 1:
        _add_legend(figure, shown_names)
    return figure


def outcome_bars(labels: Sequence[str], counts: Sequence[Mapping[str, int]]) -> "Figure":
    """Draw a bar for each label, divided by the share of its replies that had each outcome."""
    figure, axes = _figure_of_rows(labels, 0.24)
    table = np.array([[row[outcome] for outcome in OUTCOMES] for row in counts], dtype=float)
    shares = 100 * table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    starts = shares.cumsum(axis=1) - shares
    for index, outcome in enumerate(OUTCOMES):
        colour, hatch = _OUTCOME_STYLES[index]
        rows = np.flatnonzero(shares[:, index])
        if len(rows):
            axes.barh(
                rows,
                width=shares[rows, index],
                height=0.72,
                left=starts[rows, index],
                color=colour,
                hatch=hatch,
                label=outcome,
            )
    axes.set(xlim=(0, 100), xlabel="Share of replies (%)")
    _add_legend(figure, OUTCOMES)
    return figure


def heat_map(
    rows: Sequence[str], columns: Sequence[str], values: Any, marked: Any, legend: str
) -> "Figure":
    """Draw a grid of values, coloured by how far each is above or below zero.

    `marked` is a grid of booleans that puts a dot on the significant values. A NaN gets a cross.
    `legend` is the title of the colour bar.
    """
    column_labels = [_shortened(name) for name in columns]
    # In inches. The columns' labels are slanted, so longer ones need more height.
    room_for_labels = 0.9 + 0.055 * max(map(len, column_labels))
    width = max(8.6, 4 + 0.24 * len(columns))
    figure, axes = _figure_of_rows(rows, 0.24, extra_height=room_for_labels, width=width)
    # In a paper it takes both columns.
    figure.set_figwidth(max(figure.get_figwidth(), 6.9))

    furthest = max(np.nanmax(np.abs(values), initial=0), 1)
    image = axes.imshow(
        values, cmap="PuOr", vmin=-furthest, vmax=furthest, aspect="auto", interpolation="none"
    )
    marked_rows, marked_columns = np.nonzero(marked)
    axes.plot(
        marked_columns, marked_rows, "o", color="white", markeredgecolor="black", markersize=5
    )
    unknown_rows, unknown_columns = np.nonzero(np.isnan(values))
    axes.plot(unknown_columns, unknown_rows, "x", color="#888888", markersize=4)

    axes.set_xticks(
        range(len(columns)), column_labels, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.tick_params(labeltop=False)
    axes.grid(False)
    figure.colorbar(image, ax=axes, location="top", label=legend, aspect=40, shrink=0.6, pad=0.01)
    return figure


def reliability(bins: Sequence[Mapping[str, Any]], curve: Sequence[Sequence[float]]) -> "Figure":
    """Draw the people's mean rating at each of a judge's scores.

    Each of `bins` has a score ("judge"), the people's mean there ("people"), and the rating that
    was predicted for it out of fold ("mapped"). `curve` has the points of the map that was fitted
    from the judge's scores to the ratings.
    """
    figure, axes = _figure(4.6, 3.6)
    lowest = curve[0][0]
    axes.axline((lowest, lowest), slope=1, color="#999999", linestyle=":", label="Agreement")

    axes.plot(*np.array(curve).T, color=_COLOURS[1], label="Map")
    all_scores = [row["judge"] for row in bins]
    mapped_scores = [row["mapped"] for row in bins]
    axes.plot(all_scores, mapped_scores, "x", color=_COLOURS[1], label="Map, out of fold")

    rated_bins = [row for row in bins if row["people"].known]
    scores = [row["judge"] for row in rated_bins]
    means = [row["people"] for row in rated_bins]
    lows = [mean.low for mean in means]
    highs = [mean.high for mean in means]
    axes.vlines(scores, lows, highs, color=_COLOURS[0])
    axes.plot(scores, [mean.estimate for mean in means], "o", color=_COLOURS[0], label="People")

    axes.set(xlabel="Judge's score", ylabel="People's mean rating")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def scatter(
    series: Mapping[str, Any],
    x: str,
    y: str,
    *,
    diagonal: bool = False,
    names: Sequence[tuple[str, float, float]] = (),
) -> "Figure":
    """Draw each series' array of points. Where several points coincide, the marker grows.

    `x` and `y` are the titles of the axes. `diagonal` adds a line from (0, 0) to (1, 1), and each
    of `names` is a text with the coordinates at which to write it.
    """
    figure, axes = _figure(7.4, 4.8)
    for index, (name, points) in enumerate(series.items()):
        coordinates = np.array(points, float).reshape(-1, 2)
        places, counts = np.unique(coordinates, axis=0, return_counts=True)
        axes.scatter(
            places[:, 0],
            places[:, 1],
            s=24 * np.sqrt(counts),
            edgecolors=_colour(index),
            facecolors="none",
            # When the colours start again, each gets another marker than it had.
            marker=_marker(index + index // len(_COLOURS)),
            label=_shortened(name),
        )
    for name, at_x, at_y in names:
        axes.annotate(
            _shortened(name), (at_x, at_y), xytext=(4, 3), textcoords="offset points", fontsize=8
        )
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color="#777777")
    axes.set(xlabel=x, ylabel=y)
    if len(series) > 1:
        _add_legend(figure, series)
    return figure


def curves(
    series: Mapping[str, Sequence[tuple[float, Estimate]]],
    x: str,
    y: str,
    chance: float | None = None,
    limits: Sequence[float] = (0, 1),
) -> "Figure":
    """Draw each series as a line through its estimates, in a band of their intervals.

    `x` and `y` are the titles of the axes. A dotted line marks `chance`.
    """
    figure, axes = _figure(8.6, 3.8)
    for index, (name, points) in enumerate(series.items()):
        rows = [(place, value.estimate, value.low, value.high) for place, value in points]
        places, middles, lows, highs = np.array(rows, float).T
        colour = _colour(index)
        axes.plot(
            places,
            middles,
            marker=_marker(index),
            markersize=3.5,
            color=colour,
            label=_shortened(name),
        )
        axes.fill_between(places, lows, highs, color=colour, alpha=0.15, linewidth=0)
    if chance is not None:
        axes.axhline(chance, color="#555555", linestyle=":", label="Chance")
    axes.set(xlabel=x, ylabel=y, ylim=_with_margin(limits))
    if all(float(place).is_integer() for points in series.values() for place, _ in points):
        axes.locator_params(axis="x", integer=True)
    _add_legend(figure, series)
    return figure


def _figure(width: float, height: float) -> tuple["Figure", "Axes"]:
    """Make an empty figure of so many inches, or smaller if the chosen size is narrow."""
    from matplotlib.figure import Figure

    max_width = _max_width()
    # Below a width of 4.2 inches, the height shrinks in proportion.
    shrinkage = min(max_width / 4.2, 1)
    figure = Figure((min(width, max_width), height * shrinkage), layout="constrained")
    return figure, figure.add_subplot()


def _figure_of_rows(
    labels: Sequence[str], row_height: float, extra_height: float = 0.95, width: float = 8.6
) -> tuple["Figure", "Axes"]:
    """Make a figure with a row for each label, the first at the top. Sizes are in inches."""
    is_labelled = any(labels)
    # In characters. This leaves about half of the width for the plot.
    line_length = round(_max_width() * 7.5)
    wrapped = [textwrap.fill(_shortened(label), line_length) for label in labels]
    if is_labelled:
        most_lines = 1 + max(label.count("\n") for label in wrapped)
        row_height = max(row_height, 0.15 * most_lines)
    figure, axes = _figure(width, extra_height + row_height * max(len(labels), 2))

    if is_labelled:
        axes.set_yticks(range(len(labels)), wrapped)
    else:
        axes.set_yticks([])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    # A tall chart has its scale at the top too.
    axes.tick_params(axis="x", labeltop=is_labelled and len(labels) > 30)
    axes.grid(axis="x")
    return figure, axes


def _max_width() -> float:
    """Return how many inches wide a figure may be, at the size that `render` has set."""
    import matplotlib

    return float(matplotlib.rcParams["figure.figsize"][0])


def _add_legend(figure: "Figure", names: Iterable[str]) -> None:
    """Put the legend above a figure, in as many columns as the longest name leaves room for."""
    # About 15 characters fit in an inch, and an entry's marker takes the room of five.
    characters_in_a_line = min(_max_width(), 8) * 15
    longest = max(len(_shortened(name)) for name in names)
    columns = max(int(characters_in_a_line / (longest + 5)), 1)
    figure.legend(loc="outside upper center", ncols=columns)


def _with_margin(limits: Sequence[float]) -> tuple[float, float]:
    """Widen an axis's limits a little, so that a point at either end is drawn whole."""
    lowest, highest = limits
    margin = (highest - lowest) * 0.02
    return lowest - margin, highest + margin


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def _shortened(label: str) -> str:
    """Return a label without unprintable characters and, if it is long, without its middle."""
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[:24]}…{label[-35:]}"
