"""Quantities over the ambient Kahler cone of one geometry."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cyscan.analysis.report import drawing
from cyscan.analysis.report.drawing import GREY, Picture, picture, plot
from cyscan.analysis.report.quantities import label

PANELS = 3
FILL = "#eef2f7"


def extremal_rays(walls: np.ndarray) -> np.ndarray:
    """Of the cone walls @ t >= 0 in two or three dimensions, as primitive vectors.

    >>> extremal_rays(np.array([[1, -3], [0, 1], [1, -2]])).tolist()
    [[1, 0], [3, 1]]
    """
    if walls.shape[1] == 2:
        lines = walls[:, ::-1] * [1, -1]
    else:
        lines = np.array([np.cross(a, b) for a, b in itertools.combinations(walls, 2)])
    lines = np.vstack([lines, -lines])
    rays = lines[lines.any(axis=1) & (lines @ walls.T >= 0).all(axis=1)]
    return np.unique(rays // np.gcd.reduce(rays, axis=1)[:, None], axis=0)


def facets(walls: np.ndarray) -> np.ndarray:
    """The extremal curves, as primitive vectors: the rays of the dual cone."""
    return extremal_rays(extremal_rays(walls))[::-1]


def cone_pictures(rows: pa.Table, names: Sequence[str]) -> list[Picture]:
    """The first of the quantities that vary over the classes in `rows`."""
    numbers = {name: rows[name].to_numpy() for name in rows.column_names if pa.types.is_floating(rows[name].type)}
    shown = [name for name in names if drawing.varies(numbers[name])]
    pictures = list(itertools.islice(_pictures(rows, numbers, shown), PANELS)) if shown else []
    said = [None, *(one.caption for one in pictures)]
    return [replace(one, caption="") if one.caption == before else one for before, one in zip(said, pictures)]


def _pictures(rows: pa.Table, numbers: dict[str, np.ndarray], names: list[str]) -> Iterator[Picture]:
    t = np.array(rows["kahler_moduli"].to_pylist())
    walls = rows["mori_generators"][0].as_py() if "mori_generators" in rows.column_names else None
    curves = facets(np.array(walls)) if walls and t.shape[1] in (2, 3) else None
    x, title, caption = numbers["volume"], label("volume"), ""
    if curves is not None and t.shape[1] == 3:
        yield from (_section(curves, t, numbers[name], name) for name in names)
        return
    if curves is not None:
        yield _plane(curves, t, numbers[names[0]], names[0])
        if drawing.varies(ratio := (t @ curves[0]) / (t @ curves[1])):
            x, title = ratio, " / ".join(map(_linear_form, curves))
            caption = "Across the cone: the ratio of its two extremal curves."
    elif "smallest_curve" in names:
        x, title, caption = numbers["smallest_curve"], label("smallest_curve"), "The walls of the cone are at zero."
    for name in (name for name in names if name not in ("volume", "smallest_curve")):
        drawing.with_errors(axes := plot(title, label(name)), x, numbers[name], numbers.get(f"{name}_err"))
        if curves is not None or drawing.spans_decades(x):
            drawing.logarithmic(axes, "x")
        yield picture(axes, caption)


def _plane(curves: np.ndarray, t: np.ndarray, values: np.ndarray, name: str) -> Picture:
    axes, rays = plot("t₀", "t₁", bar=True), extremal_rays(curves)
    drawing.coloured(axes, t[:, 0], t[:, 1], values, label(name), zorder=3)
    low, high = np.minimum(t.min(axis=0), 0), np.maximum(t.max(axis=0), 0)
    low, high = low - 0.08 * (high - low), high + 0.08 * (high - low)
    ends = rays * 1e3 * np.abs(t).max()
    axes.fill(*np.vstack([[0, 0], ends]).T, facecolor=FILL, edgecolor=GREY, linewidth=0.8)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return picture(axes, "The ambient Kähler cone is shaded.")


def _section(curves: np.ndarray, t: np.ndarray, values: np.ndarray, name: str) -> Picture:
    """In coordinates in which a cone with three walls is an equilateral triangle."""
    rays = extremal_rays(curves)
    frame = np.linalg.cholesky(curves.T @ curves)
    normal = np.linalg.solve(frame, curves.sum(axis=0))
    up = rays[0] @ frame - normal * (rays[0] @ frame @ normal) / (normal @ normal)
    plane = np.array([vector / np.linalg.norm(vector) for vector in (np.cross(up, normal), up)])
    corners, points = ((v @ frame @ plane.T) / (v @ frame @ normal)[:, None] for v in (rays, t))
    centre = corners.mean(axis=0)
    axes = plot(bar=True)
    axes.set_position((0.1, 0.1, 0.58, 0.8))
    axes.fill(*corners[np.argsort(np.arctan2(*(corners - centre).T))].T, facecolor=FILL, edgecolor=GREY, linewidth=0.8)
    for ray, corner in zip(rays.tolist(), corners):
        place = {"xytext": (0, 7 if corner[1] > centre[1] else -8), "textcoords": "offset points"}
        axes.annotate(str(tuple(ray)).replace("-", "−"), corner, ha="center", va="center", size=7, **place)  # type: ignore[arg-type]
    drawing.coloured(axes, points[:, 0], points[:, 1], values, label(name), zorder=3)
    axes.set_aspect("equal")
    axes.set_axis_off()
    return picture(axes, "A section of the ambient Kähler cone, with its rays.")


def _linear_form(curve: np.ndarray) -> str:
    """
    >>> _linear_form(np.array([1, -3])), _linear_form(np.array([0, 1]))
    ('(t₀ − 3t₁)', 't₁')
    """
    terms = sorted(((c, name) for c, name in zip(curve.tolist(), ("t₀", "t₁")) if c), key=lambda term: term[0] < 0)
    text = " ".join(f"{'+' if c > 0 else '−'} {abs(c) if abs(c) > 1 else ''}{name}" for c, name in terms)
    text = "−" + text[2:] if text[0] == "−" else text[2:]
    return f"({text})" if len(terms) > 1 or text[0] == "−" else text
