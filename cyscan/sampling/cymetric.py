"""Points to and from cymetric's `dataset.npz`, on CICYs.

There each projective factor is scaled so that its largest coordinate is 1. Equation by equation, the remaining
coordinate with the largest derivative is eliminated, and |Omega|^2 and the pullbacks refer to the rest. The weights are
scaled so that mean(weight det g / |Omega|^2) = int J^n, for a metric g that carries t / pi.
"""

import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError, OutOfScope, located
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.geometry.equations import Equations
from cyscan.sampling.limits import MAX_POINTS
from cyscan.sampling.points import Points
from cyscan.sampling.sample import sample

BLOCK = 4096
BATCHES = 100
TOLERANCE = 1e-4
MAX_PACKING = 20
CHECK_POINTS, CHECK_ERRORS = 50_000, 5


def export_cymetric(points: Points, path: str | os.PathLike[str], validation: float = 0.1) -> None:
    """Write a new file. The last `validation` share of the points, in whole draws, is its validation set."""
    first = int(np.searchsorted(points.draw, points.draw[min(len(points) - 1, int((1 - validation) * len(points)))]))
    if not 0 < validation < 1 or first == 0:
        raise InputError(f"a validation share of {validation} leaves one of the two sets empty")
    x, omega, pullbacks = _charts(points.manifold, points.z, first)
    features = np.concatenate([x.real, x.imag], axis=1)
    labels = np.stack([points.weight * len(points) * math.factorial(points.manifold.dimension), omega], axis=1)
    try:
        with open(os.path.expanduser(path), "xb") as file:
            training = {"X_train": features[:first], "y_train": labels[:first], "draw": points.draw}
            np.savez(
                file,
                X_val=features[first:],
                y_val=labels[first:],
                val_pullbacks=pullbacks,
                allow_pickle=False,
                **training,
            )
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def import_cymetric(path: str | os.PathLike[str], geometry: CalabiYau | Any) -> Points:
    """The training and validation points of a file, checked to be a sample of the geometry.

    Only our own files say which points were drawn together, as `draw`. For others, errors are taken over 100 runs of
    consecutive points.
    """
    manifold = load_geometry(geometry)
    count = manifold.ambient.coordinates
    with located(path):
        features, labels, draw = _read(Path(os.path.expanduser(path)))
        if features.shape[1:] != (2 * count,) or labels.shape != (len(features), 2) or not len(features):
            raise InputError(
                f"X and y have the shapes {features.shape} and {labels.shape}, not (N, {2 * count}) and (N, 2)"
            )
        if not (np.isfinite(features).all() and np.isfinite(labels).all() and (labels > 0).all()):
            raise InputError("a coordinate is not finite, or a weight is not positive")
        z = features[:, :count] + 1j * features[:, count:]
        ratio = _charts(manifold, z, len(z))[1] / labels[:, 1]
        scale = np.median(ratio)  # the file's polynomials may be multiples of ours
        if (np.abs(ratio / scale - 1) > 100 * TOLERANCE).mean() > 0.01:
            raise InputError("its |Omega|^2 is not that of this geometry")
        if draw is None or draw.shape != (len(z),) or (np.diff(draw, prepend=0) < 0).any() or draw[-1] > MAX_POINTS:
            draw = np.arange(len(z)) * min(BATCHES, len(z)) // len(z)
        weight = labels[:, 0] * scale / len(z) / math.factorial(manifold.dimension)
        return _checked(Points(manifold, z, weight, draw, int(draw[-1]) + 1))


def _checked(points: Points) -> Points:
    """Nothing in a file shows that points were left out by their weights, which biases every integral."""
    theirs, ours = points.integral(1), sample(points.manifold, CHECK_POINTS, purpose="cymetric").integral(1)
    if abs(theirs.value - ours.value) > CHECK_ERRORS * math.hypot(theirs.error, ours.error):
        raise InputError(
            f"its weights were trimmed or rescaled: they integrate |Omega|^2 to {theirs}, and a fresh sample to "
            f"{ours}; make it without ltails and rtails, and with normalize_to_vol_j"
        )
    return points


def _read(path: Path) -> tuple[Floats, Floats, Ints | None]:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = (entry.file_size for entry in archive.infolist() if entry.filename.startswith(("X_", "y_", "draw")))
            if sum(sizes) > MAX_PACKING * path.stat().st_size + 10**6:  # random points hardly compress
                raise ValueError(f"it unpacks to more than the limit of {MAX_PACKING} times its size")
        with np.load(path, allow_pickle=False) as file:
            parts = ([file[f"{name}_train"], file[f"{name}_val"]] for name in "Xy")
            features, labels = (np.concatenate(pair, dtype=float) for pair in parts)
            return features, labels, file["draw"].astype(np.int64) if "draw" in file else None
    except Exception as error:  # a damaged archive raises errors of many kinds, and a false header a MemoryError
        raise InputError(f"not a readable cymetric data set: {getattr(error, 'strerror', None) or error}") from None


def _charts(manifold: CalabiYau, z: Complexes, first: int) -> tuple[Complexes, Floats, Complexes]:
    """The scaled points, |Omega|^2, and the pullbacks (points, n, coordinates) from point `first` on."""
    if manifold.configuration is None:
        raise OutOfScope("cymetric's files are read and written for products of projective spaces only")
    equations = Equations([(p.exponents, p.coefficients) for p in manifold.polynomials], np.ones(z.shape[1]))
    x, omega, pullbacks = z.copy(), np.empty(len(z)), []
    for start in range(0, len(z), BLOCK):
        block = x[start : start + BLOCK]
        rows, free = np.arange(len(block))[:, None], np.ones(block.shape, bool)
        for factor in map(np.flatnonzero, manifold.ambient.charges):
            patch = factor[np.abs(block[:, factor]).argmax(1)][:, None]
            block[:, factor] /= block[rows, patch]
            block[rows, patch], free[rows, patch] = 1, False
        values, gradients = equations.derivatives(np.where(block == 0, 1e-30, block))
        if (off := ~(np.abs(values) <= TOLERANCE * np.linalg.norm(gradients, axis=2))).any():
            raise InputError(
                f"point {start + off.any(1).argmax()} is not on the geometry; give its polynomials in full"
            )
        eliminated = np.zeros(values.shape, np.int64)
        for j in range(values.shape[1]):
            eliminated[:, j] = np.where(free, np.abs(gradients[:, j]), -1).argmax(1)
            free[rows[:, 0], eliminated[:, j]] = False
        minors = np.take_along_axis(gradients, eliminated[:, None], axis=2)
        omega[start : start + BLOCK] = np.abs(np.linalg.det(minors)) ** -2.0
        vectors = np.eye(z.shape[1], dtype=complex)[np.nonzero(free)[1].reshape(len(block), -1)]
        np.put_along_axis(vectors, eliminated[:, None], -np.linalg.solve(minors, gradients @ vectors.mT).mT, axis=2)
        pullbacks.append(vectors[max(0, first - start) :])
    return x, omega, np.concatenate(pullbacks)
