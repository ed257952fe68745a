"""What all the figures share. Each is one plot, as an SVG image, with its words beside it in the page."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, RED, GREY = "#2563a8", "#e08a1e", "#2f8f6b", "#c23b3b", "#a9b1bb"
PALETTE = [BLUE, ORANGE, GREEN, RED, "#7a55b0", "#8a5a44", "#d268a8", "#1ba3b8", "#8f9422", "#555c66"]
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "text.parse_math": False,  # names come from users' files
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555c66",
    "axes.linewidth": 0.7,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "xtick.color": "#555c66",
    "ytick.color": "#555c66",
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "image.cmap": "viridis",
    "svg.hashsalt": "cyscan",  # the same study gives the same file
}
WIDTH, HEIGHT = 3.6, 2.75  # inches, for one column of the page
VECTOR_POINTS = 400  # more are drawn as pixels


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str
    span: int


def plot(x: str = "", y: str = "", span: int = 1, bar: bool = False) -> Axes:
    """Margins are fixed, since a layout engine would draw everything twice. `bar` leaves room for a colour bar."""
    width, right = WIDTH * span, 0.85 if bar else 0.15
    axes = Figure((width, HEIGHT)).add_axes((0.7 / width, 0.17, 1 - (0.7 + right) / width, 0.79))
    axes.set(xlabel=x, ylabel=y)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(5 * span if axis is axes.xaxis else 5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: short(value))
    return axes


def picture(axes: Axes, caption: str) -> Picture:
    figure, out = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(out, format="svg", dpi=200, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    source = "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()
    return Picture(source, caption, round(figure.get_figwidth() / WIDTH))


def short(value: float) -> str:
    """
    >>> short(2_000_000), short(-0.25), short(30_000)
    ('2e6', '−0.25', '30000')
    """
    return f"{value:.5g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def spans_decades(values: np.ndarray, ratio: float = 30) -> bool:
    return bool(len(values) and 0 < ratio * np.nanmin(values) < np.nanmax(values))


def varies(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and np.ptp(known) > 1e-7 * np.abs(known).max())


def logarithmic(axes: Axes, which: str) -> None:
    """Call it once the data are drawn."""
    axes.set(**{f"{which}scale": "log"})
    _plain_ticks(getattr(axes, f"{which}axis"))


def _plain_ticks(axis: Any) -> None:
    low, high = sorted(axis.get_view_interval())
    if high < 8 * low:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 120 * low else (1,), numticks=7))
    axis.set_major_formatter(lambda value, _: short(value))
    axis.set_minor_locator(ticker.NullLocator())


def whole_ticks(*axes: Any) -> None:
    for axis in axes:
        axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> Any:
    """The more there are, the smaller."""
    size = float(np.clip(400 / np.sqrt(len(x) + 1), 2.5, 28))
    return axes.scatter(x, y, s=size, linewidths=0, rasterized=len(x) > VECTOR_POINTS, **style)


def coloured(axes: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, name: str, **style: Any) -> None:
    norm = colors.LogNorm() if spans_decades(values) else colors.Normalize()
    drawn = dots(axes, x, y, c=values, norm=norm, **style)
    figure = axes.get_figure(root=True)
    assert figure is not None
    width = figure.get_figwidth()
    bar = figure.colorbar(drawn, cax=figure.add_axes((1 - 0.76 / width, 0.17, 0.09 / width, 0.79)), label=name)
    bar.outline.set_visible(False)
    if isinstance(norm, colors.LogNorm):
        _plain_ticks(bar.ax.yaxis)
    else:
        bar.ax.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=bool((values % 1 == 0).all())))
        bar.ax.yaxis.set_major_formatter(lambda value, _: short(value))


def with_errors(axes: Axes, x: np.ndarray, y: np.ndarray, errors: np.ndarray | None, colour: str = BLUE) -> None:
    """Error bars are left out where they would hide the points."""
    if errors is not None and len(x) <= VECTOR_POINTS:
        axes.vlines(x, y - errors, y + errors, color=colour, linewidth=0.9)
    dots(axes, x, y, color=colour, alpha=1 if len(x) <= VECTOR_POINTS else 0.45)
    if spans_decades(y):
        logarithmic(axes, "y")
