"""Figures. Colours are Okabe and Ito's, and never the only cue; height grows with the number of rows."""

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
_OUTCOME_STYLES = (
    ("#0072B2", ""),
    ("#D9D9D9", ""),
    ("#E69F00", "///"),
    ("#CC79A7", "..."),
    ("#333333", ""),
    ("#009E73", "xxx"),
)
_LONGEST_LABEL = 60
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

Drawing = Callable[[], "Figure"]


def saved(draw: Drawing, form: str, size: Size = "page") -> bytes:
    import matplotlib

    with _drawing, matplotlib.rc_context(_STYLE | _SIZES[size]), warnings.catch_warnings():
        # The browser draws SVG text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        file = io.BytesIO()
        draw().savefig(
            file, format=form, metadata={"Date" if form == "svg" else "CreationDate": None}
        )
    return file.getvalue()


def as_address(draw: Drawing, size: Size = "page") -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(saved(draw, "svg", size)).decode()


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
    """A point and its interval per row, for each series. Rows with no labels are packed tightly."""
    # A series keeps its colour and its legend when the others are empty.
    styles = {name: index for index, name in enumerate(series)}
    series = {
        name: values
        for name, values in series.items()
        if any(value and value.known for value in values)
    }
    slots, labelled = len(series) if side_by_side else 1, any(labels)
    figure, axes = _rows(labels, 0.16 + 0.09 * slots if labelled else 3 / len(labels))
    for index, (name, values) in enumerate(series.items()):
        offset, colour = (
            (index % slots - (slots - 1) / 2) * 0.6 / slots,
            _COLOURS[styles[name] % len(_COLOURS)],
        )
        rows = [
            (row + offset, v.estimate, v.low, v.high)
            for row, v in enumerate(values)
            if v and v.known
        ]
        places, middles, lows, highs = np.array(rows).T
        axes.hlines(
            places, lows * factor, highs * factor, color=colour, linewidth=1.5 if labelled else 0.5
        )
        axes.plot(
            middles * factor,
            places,
            _MARKERS[styles[name] % len(_MARKERS)],
            color=colour,
            markersize=5 if labelled else 2,
            label=_short(name),
        )
    if line_at is not None:
        axes.axvline(line_at, color="#555555", linewidth=0.9)
    if limits:
        margin = (limits[1] - limits[0]) * 0.02
        axes.set_xlim(limits[0] - margin, limits[1] + margin)
    axes.set_xlabel(textwrap.fill(axis, round(_widest() * 9)))
    if series and len(styles) > 1:
        figure.legend(loc="outside upper center", ncols=_legend_columns(series))
    return figure


def outcome_bars(labels: Sequence[str], counts: Sequence[Mapping[str, int]]) -> "Figure":
    figure, axes = _rows(labels, 0.24)
    table = np.array([[row[outcome] for outcome in OUTCOMES] for row in counts], dtype=float)
    shares = 100 * table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    starts = shares.cumsum(axis=1) - shares
    for index, (outcome, (colour, hatch)) in enumerate(zip(OUTCOMES, _OUTCOME_STYLES, strict=True)):
        rows = np.flatnonzero(shares[:, index])
        if len(rows):
            axes.barh(
                rows,
                shares[rows, index],
                0.72,
                starts[rows, index],
                color=colour,
                hatch=hatch,
                label=outcome,
            )
    axes.set(xlim=(0, 100), xlabel="Share of replies (%)")
    figure.legend(loc="outside upper center", ncols=_legend_columns(OUTCOMES))
    return figure


def heat_map(
    rows: Sequence[str], columns: Sequence[str], values: Any, marked: Any, legend: str
) -> "Figure":
    """Around zero. A dot marks a cell that is significant after adjustment, and a cross one with no estimate."""
    longest = max(len(_short(name)) for name in columns)
    figure, axes = _rows(
        rows, 0.24, extra=0.9 + 0.055 * longest, width=max(8.6, 4 + 0.24 * len(columns))
    )
    # In a paper it takes both columns.
    figure.set_figwidth(max(figure.get_figwidth(), 6.9))
    reach = max(np.nanmax(np.abs(values), initial=0), 1)
    image = axes.imshow(
        values, cmap="PuOr", vmin=-reach, vmax=reach, aspect="auto", interpolation="none"
    )
    axes.plot(*np.nonzero(marked)[::-1], "o", color="white", markeredgecolor="black", markersize=5)
    axes.plot(*np.nonzero(np.isnan(values))[::-1], "x", color="#888888", markersize=4)
    axes.set_xticks(
        range(len(columns)),
        [_short(name) for name in columns],
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    axes.tick_params(labeltop=False)
    axes.grid(False)
    figure.colorbar(image, ax=axes, location="top", label=legend, aspect=40, shrink=0.6, pad=0.01)
    return figure


def reliability(bins: Sequence[Mapping[str, Any]], curve: Sequence[Sequence[float]]) -> "Figure":
    figure, axes = _figure(4.6, 3.6)
    known = [row for row in bins if row["people"].known]
    scores = [row["judge"] for row in known]
    axes.axline(
        (curve[0][0], curve[0][0]), slope=1, color="#999999", linestyle=":", label="Agreement"
    )
    axes.plot(*np.array(curve).T, color=_COLOURS[1], label="Map")
    axes.plot(
        [r["judge"] for r in bins],
        [r["mapped"] for r in bins],
        "x",
        color=_COLOURS[1],
        label="Map, out of fold",
    )
    axes.vlines(
        scores,
        [row["people"].low for row in known],
        [row["people"].high for row in known],
        color=_COLOURS[0],
    )
    axes.plot(
        scores, [row["people"].estimate for row in known], "o", color=_COLOURS[0], label="People"
    )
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
    """Each series is an array of points. Where several coincide, the marker grows."""
    figure, axes = _figure(7.4, 4.8)
    for index, (name, points) in enumerate(series.items()):
        places, counts = np.unique(
            np.array(points, float).reshape(-1, 2), axis=0, return_counts=True
        )
        colour, marker = (
            _COLOURS[index % len(_COLOURS)],
            _MARKERS[(index + index // 7) % len(_MARKERS)],
        )
        axes.scatter(
            places[:, 0],
            places[:, 1],
            s=24 * np.sqrt(counts),
            edgecolors=colour,
            facecolors="none",
            marker=marker,
            label=_short(name),
        )
    for name, *place in names:
        axes.annotate(
            _short(name),
            (place[0], place[1]),
            xytext=(4, 3),
            textcoords="offset points",
            fontsize=8,
        )
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color="#777777")
    axes.set(xlabel=x, ylabel=y)
    if len(series) > 1:
        figure.legend(loc="outside upper center", ncols=_legend_columns(series))
    return figure


def curves(
    series: Mapping[str, Sequence[tuple[float, Estimate]]],
    x: str,
    y: str,
    chance: float | None = None,
    limits: Sequence[float] = (0, 1),
) -> "Figure":
    figure, axes = _figure(8.6, 3.8)
    for index, (name, points) in enumerate(series.items()):
        places, middles, lows, highs = np.array(
            [(at, e.estimate, e.low, e.high) for at, e in points], float
        ).T
        colour = _COLOURS[index % len(_COLOURS)]
        axes.plot(
            places,
            middles,
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=3.5,
            color=colour,
            label=_short(name),
        )
        axes.fill_between(places, lows, highs, color=colour, alpha=0.15, linewidth=0)
    if chance is not None:
        axes.axhline(chance, color="#555555", linestyle=":", label="Chance")
    margin = (limits[1] - limits[0]) * 0.02
    axes.set(xlabel=x, ylabel=y, ylim=(limits[0] - margin, limits[1] + margin))
    if all(float(at).is_integer() for points in series.values() for at, _ in points):
        axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside upper center", ncols=_legend_columns(series))
    return figure


def _figure(width: float, height: float) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure((min(width, _widest()), height * min(_widest() / 4.2, 1)), layout="constrained")
    return figure, figure.add_subplot()


def _rows(
    labels: Sequence[str], inches_each: float, extra: float = 0.95, width: float = 8.6
) -> tuple["Figure", "Axes"]:
    wrapped = [textwrap.fill(_short(label), round(_widest() * 7.5)) for label in labels]
    lines = 1 + max(label.count("\n") for label in wrapped)
    figure, axes = _figure(
        width, extra + max(inches_each, 0.15 * lines * any(labels)) * max(len(labels), 2)
    )
    axes.set_yticks(range(len(labels)), wrapped) if any(labels) else axes.set_yticks([])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labeltop=len(labels) > 30 and any(labels))
    axes.grid(axis="x")
    return figure, axes


def _widest() -> float:
    import matplotlib

    return float(matplotlib.rcParams["figure.figsize"][0])


def _legend_columns(names: Iterable[str]) -> int:
    return max(int(min(_widest(), 8) * 15 / (max(len(_short(name)) for name in names) + 5)), 1)


def _short(label: str) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= _LONGEST_LABEL else f"{label[:24]}…{label[-35:]}"
