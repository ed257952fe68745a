"""The figures of a whole study."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from cyscan.analysis.report import drawing
from cyscan.analysis.report.drawing import BLUE, GREY, ORANGE, PALETTE, RED, Picture, picture, plot
from cyscan.analysis.report.quantities import label
from cyscan.analysis.report.summary import SAMPLE

STATUS_COLOURS = {"ok": BLUE, "skipped": GREY, "failed": RED}
BARS = 60

Numbers = Mapping[str, np.ndarray]


def coverage(counts: pa.Table) -> Iterator[Picture]:
    if not len(known := counts.drop_null()):
        return
    h11, status, count = (known[name].to_numpy() for name in ("h11", "status", "count"))
    axes, edges = plot(label("h11"), "rows", span=2), _whole_edges(h11)
    below = np.zeros(len(edges) - 1)
    for name, colour in STATUS_COLOURS.items():
        if (heights := np.histogram(h11[status == name], edges, weights=count[status == name])[0]).any():
            _bars(axes, edges, heights, bottom=below[heights > 0], color=colour, label=name)
            below += heights
    axes.set(xlim=(edges[0] - 1, edges[-1] + 1), ylim=(0, 1.2 * below.max()))
    axes.legend(ncols=3, loc="upper center", borderaxespad=0, handlelength=1, columnspacing=1)
    drawing.whole_ticks(axes.xaxis, axes.yaxis)
    unknown = int(counts["count"].to_numpy().sum() - count.sum())
    yield picture(axes, "Rows by h¹¹ and status." + f" Another {unknown:,} have no h¹¹." * bool(unknown))


def hodge(counts: pa.Table, quotients: pa.Table | None) -> Iterator[Picture]:
    if not len(counts):
        return
    h11, h21, count = (column.to_numpy() for column in counts.sort_by("count").select(["h11", "h21", "count"]).columns)
    axes = plot("χ = 2 (h¹¹ − h²¹)", "h¹¹ + h²¹", span=2, bar=drawing.varies(count))
    if drawing.varies(count):
        drawing.coloured(axes, 2 * (h11 - h21), h11 + h21, count, "geometries")
    else:
        drawing.dots(axes, 2 * (h11 - h21), h11 + h21, color=BLUE)
    if quotients and len(pairs := quotients.group_by(["h11", "h21"]).aggregate([]).drop_null().sort_by("h11")):
        a, b = pairs["h11"].to_numpy(), pairs["h21"].to_numpy()
        drawing.dots(axes, 2 * (a - b), a + b, color=ORANGE, marker="^", label="smooth free quotients")
        axes.legend(loc="lower left")
    left, right = axes.get_xlim()
    top = 1.08 * (h11 + h21).max()
    axes.plot([-2 * top, 0, 2 * top], [top, 0, top], color=GREY, linewidth=0.7, zorder=0)
    axes.axvline(0, color=GREY, linewidth=0.7, linestyle=":", zorder=0)
    axes.set(xlim=(min(left, -top / 8), max(right, top / 8)), ylim=(0, top))
    caption = f"{_some(count.sum(), 'threefold')} with {_some(len(count), 'pair')} of Hodge numbers."
    yield picture(
        axes, caption + " An entry of the job counts once for each triangulation, matrix and complex structure."
    )
    axes = plot(label("h11"), label("h21"))
    drawing.dots(axes, h11, h21, color=BLUE)
    drawing.whole_ticks(axes.xaxis, axes.yaxis)
    yield picture(axes, "The same pairs, plotted against each other.")


def histogram(name: str, values: np.ndarray, total: int) -> Picture:
    """`values` are a sample of `total`, and the heights are scaled up to that."""
    axes, whole = plot(label(name), "rows"), bool((values % 1 == 0).all())
    wide = drawing.spans_decades(values) and not whole
    bins = int(np.clip(1.5 * np.sqrt(len(values)), 8, 45))
    edges = (
        _whole_edges(values) if whole else (np.geomspace if wide else np.linspace)(min(values), max(values), bins + 1)
    )
    heights = np.histogram(values, edges)[0] * total / len(values)
    _bars(axes, edges, heights, color=BLUE)
    drawing.whole_ticks(axes.yaxis, *[axes.xaxis] * whole)
    if wide:
        drawing.logarithmic(axes, "x")
    caption = f"{_some(total, 'row')}" + f", estimated from a uniform sample of {len(values):,}" * (len(values) < total)
    if name == "volume_pull":
        x = np.linspace(min(-3.5, edges[0]), max(3.5, edges[-1]), 200)
        axes.plot(x, total * (edges[1] - edges[0]) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), color=ORANGE)
        caption += ", with the unit normal curve. Rows of one geometry share a sample, and so err together"
    return picture(axes, caption + ".")


def known(sample: Numbers, name: str) -> np.ndarray:
    """The rows of a uniform sample of those that have this quantity."""
    return np.flatnonzero(~np.isnan(sample[name]))[:SAMPLE]


def against(sample: Numbers, x: str, y: str, caption: str, span: int = 1) -> Iterator[Picture]:
    if not {x, y} <= sample.keys():
        return
    rows = known(sample, y)
    if not drawing.varies(sample[x][rows := rows[~np.isnan(sample[x][rows])]]):
        return
    axes, errors = plot({"parameter_re": "Re ψ", "parameter_im": "Im ψ"}.get(x, label(x)), label(y), span), f"{y}_err"
    drawing.with_errors(axes, sample[x][rows], sample[y][rows], sample[errors][rows] if errors in sample else None)
    if x == "h11":
        drawing.whole_ticks(axes.xaxis)
    elif drawing.spans_decades(sample[x][rows]):
        drawing.logarithmic(axes, "x")
    yield picture(axes, caption)


def over_parameter(sample: Numbers, name: str) -> Iterator[Picture]:
    rows, caption = known(sample, name), "ψ is the job's parameter of the polynomials."
    real, imaginary = sample["parameter_re"][rows], sample["parameter_im"][rows]
    if drawing.varies(real) and drawing.varies(imaginary):
        drawing.coloured(axes := plot("Re ψ", "Im ψ", bar=True), real, imaginary, sample[name][rows], label(name))
        yield picture(axes, caption)
    else:
        yield from against(sample, "parameter_re" if drawing.varies(real) else "parameter_im", name, caption)


def training(curves: Mapping[str, Sequence[np.ndarray]], caption: str) -> Picture:
    """A colour for each kind of fit."""
    axes, count = plot("step", "training σ", span=2), sum(map(len, curves.values()))
    for index, (kind, several) in enumerate(curves.items()):
        for k, curve in enumerate(several):
            style: dict = {"color": PALETTE[index % len(PALETTE)], "linewidth": 1, "alpha": 0.9 if count < 15 else 0.55}
            named = k == 0 and len(curves) <= len(PALETTE)
            axes.plot(*curve.T, marker="." * (len(curve) == 1), label=kind if named else None, **style)
    drawing.logarithmic(axes, "y")
    if 1 < len(curves) <= len(PALETTE):
        axes.legend(ncols=1 + len(curves) // 4, loc="upper right")
    return picture(axes, caption)


def groups(rows: Sequence[Mapping]) -> Picture:
    axes = plot("free actions", span=2)
    places = np.arange(len(rows))
    smooth, others = (np.array([row[name] for row in rows]) for name in ("smooth", "others"))
    axes.barh(places, smooth, color=BLUE, label="smooth")
    axes.barh(places, others, left=smooth, color=GREY, label="others")
    axes.set_yticks(places, [row["group"][:10] for row in rows])
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    drawing.whole_ticks(axes.xaxis)
    return picture(axes, "The groups with the most smooth actions.")


def _whole_edges(values: np.ndarray) -> np.ndarray:
    """Every bin holds equally many of the values that can occur, such as the even ones."""
    low, span = values.min(), np.ptp(values)
    unit = max(1, np.gcd.reduce((values - low).astype(np.int64))) if 30 < span < 2**53 else 1
    width = unit * np.ceil((span / unit + 1) / BARS)
    return low - unit / 2 + width * np.arange(span // width + 2)


def _bars(axes: drawing.Axes, edges: np.ndarray, heights: np.ndarray, **style: object) -> None:
    widths, shown = np.diff(edges), heights > 0
    axes.bar((edges[:-1] + widths / 2)[shown], heights[shown], 0.9 * widths[shown], linewidth=0, **style)  # type: ignore[arg-type]


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"
