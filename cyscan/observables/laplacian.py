"""The scalar Laplacian's spectrum, by the method of Rayleigh and Ritz with Monte Carlo integrals."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats, Ints
from cyscan.catalogs.documents import validate
from cyscan.errors import OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.metric import Metric, blocks
from cyscan.metrics.symmetries import Group, as_symmetries
from cyscan.observables.basis import Basis, whitening
from cyscan.observables.measures import VolumeForm, point_count, points_for
from cyscan.observables.options import SpectrumOptions
from cyscan.sampling.points import Estimate, Points
from cyscan.timing import one_thread

GROUPS = 12  # of draws: their scatter gives the errors
BLOCK = 256
COARSE = 0.4  # the share of the basis that a second solution has, to show how far the first is from converged
DEVIATIONS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """Eigenvalues of minus the Riemannian Laplacian at unit volume. Divide by volume^(1/n) for the metric's own size.

    A level is a run of eigenvalues that differ by no more than Monte Carlo noise would split a degenerate one; the
    first is the exact zero. `values` repeats each level's mean, and `errors` adds to its error the scatter within it.
    """

    levels: list[Estimate]
    multiplicities: list[int]  # the last can reach beyond `values`
    values: Floats
    errors: Floats
    ritz_values: Floats  # as they came, one per eigenfunction
    strays: int  # the points that were left out, because the metric is not positive there
    metric: Metric = field(kw_only=True)
    basis: Basis = field(kw_only=True)
    means: Floats = field(kw_only=True)  # of the basis functions
    coefficients: Floats = field(kw_only=True)  # (functions, count - 1)

    def __repr__(self) -> str:
        levels = (f"{level.value:.4g} ({times})" for level, times in zip(self.levels, self.multiplicities))
        strays = f"; the metric is not positive at {self.strays} of the points" if self.strays else ""
        return f"<Spectrum {', '.join(levels)}{strays}>"

    @property
    def lambda_1(self) -> Estimate:
        """The first eigenvalue above zero."""
        return Estimate(float(self.values[1]), float(self.errors[1]), self.strays)

    def eigenfunctions(self, z: Any) -> Floats:
        """Their values (points, count). They are real, and orthonormal at unit volume."""
        z, _ = self.metric.checked(z)
        values = np.ones((len(z), len(self.values)))
        for block in blocks(len(z), BLOCK):
            values[block, 1:] = (self.basis.jets(z[block])[:, 0] - self.means) @ self.coefficients
        return values

    def columns(self) -> dict[str, Any]:
        return {
            **self.lambda_1.columns("lambda_1"),
            "spectrum": self.values.tolist(),
            "spectrum_err": self.errors.tolist(),
            "levels": [level.value for level in self.levels],
            "levels_err": [level.error for level in self.levels],
            "multiplicities": self.multiplicities,
            "spectrum_strays": self.strays,
        }


def spectrum(metric: Metric, points: Points | int | None = None, seed: int = 0, **options: Any) -> Spectrum:
    """The lowest `count` eigenvalues, from a `basis` of at most so many monomials.

    An error is the Monte Carlo one together with the level's fall from a basis of 40% of the size, which stands for
    the truncation. It leaves out the metric's own distance from Ricci-flat. Unless `symmetry` is false, the integrals
    are averaged over the phase rotations of the coordinates that preserve X, as its Ricci-flat metrics do.
    """
    settings = validate(SpectrumOptions, options | point_count(points))
    with one_thread():
        points = points_for(metric, points or settings.size, seed)
        basis = Basis.of(metric.quotient, settings.basis, deck := deck_group(metric.manifold, metric.deck))
        sectors = basis.sectors() * (settings.symmetry and deck is None)
        means, masses, stiffnesses = _matrices(form := VolumeForm(metric, points), basis, sectors)
        stiffnesses /= metric.sheets ** (1 / metric.manifold.dimension)  # X/G at unit volume is a larger X
        mass, stiffness = (matrices.mean(0, dtype=float) for matrices in (masses, stiffnesses))
        values, vectors = _solve(mass, stiffness)
        coarse = np.ix_(*[basis.ranks < COARSE * len(basis)] * 2)
        coarse_values = _solve(mass[coarse], stiffness[coarse])[0]
        if len(coarse_values) < settings.count:
            raise OutOfScope(
                f"a basis of {settings.basis} holds {len(values)} independent functions in whole shells, "
                f"too few for {settings.count} eigenvalues; raise it"
            )
        low = min(len(coarse_values), 2 * settings.count + 100)
        # Each group's noise, in the basis of the eigenvectors: (groups, all, low).
        single, shifts = vectors.astype(np.float32), values[:low].astype(np.float32)
        noise = np.array(
            [single.T @ (k @ single[:, :low] - m @ single[:, :low] * shifts) for m, k in zip(masses, stiffnesses)]
        )
    variances, levels, scatters, sizes = noise.var(0, ddof=1) / GROUPS, [Estimate(0.0, 0.0)], [0.0], [1]
    for run in _levels(values, noise):
        if sum(sizes) >= settings.count:
            break
        # Noise pushes eigenvalues apart at second order, and so lowers those at the bottom.
        gaps = values[:, None] - values[run]
        pushes = variances[:, run] * gaps / (gaps**2 + 4 * variances[:, run])
        statistical = np.trace(noise[:, run, run], axis1=1, axis2=2).std(ddof=1) / np.sqrt(GROUPS) / gaps.shape[1]
        truncation = (coarse_values[run] - values[run]).mean()
        value = (values[run] + pushes.sum(0)).mean()
        levels.append(Estimate(float(value), float(np.hypot(statistical, truncation)), form.strays))
        scatters.append(float(values[run].std()))
        sizes.append(gaps.shape[1])
    flat = np.repeat([(e.value, np.hypot(e.error, s)) for e, s in zip(levels, scatters)], sizes, axis=0)
    flat, count = flat[: settings.count], settings.count
    return Spectrum(
        levels,
        sizes,
        flat[:, 0],
        flat[:, 1],
        np.r_[0, values[: count - 1]],
        form.strays,
        metric=metric,
        basis=basis,
        means=means,
        coefficients=vectors[:, : count - 1],
    )


def deck_group(manifold: CalabiYau, deck: Complexes | None) -> Group | None:
    if deck is None:
        return None
    if not (elements := as_symmetries(deck)):
        raise OutOfScope("the spectrum of a quotient needs an action by permutations and phases; change coordinates")
    return Group.listed(manifold, elements)


def _matrices(form: VolumeForm, basis: Basis, sectors: Ints) -> tuple[Floats, Floats, Floats]:
    """The functions' means, and for each group of draws <f h> with those taken off and <grad f . grad h>.

    Averages are in the metric's own volume form, and grad f . grad h = 4 pi Re g^(a bbar) d_a f dbar_b h.
    Functions in different `sectors` are taken to be orthogonal.
    """
    points, n, size = form.points, form.metric.manifold.dimension, len(basis)
    masses, stiffnesses = np.zeros((2, GROUPS, size, size), np.float32)
    members = [np.flatnonzero(sectors == sector) for sector in np.unique(sectors)]
    sums, totals = np.zeros((GROUPS, size)), np.zeros(GROUPS)
    ends = np.searchsorted(points.draw, np.linspace(0, points.draws, GROUPS + 1))
    for group in range(GROUPS):
        mass, stiffness = np.zeros((2, size, size))
        for start in range(ends[group], ends[group + 1], 4 * BLOCK):
            part = slice(start, min(start + 4 * BLOCK, ends[group + 1]))
            z, frames = points.z[part], form.frames(part)
            values, slopes = (np.empty((len(z), rows, size), np.float32) for rows in (1, 2 * n))
            roots = np.sqrt(frames.density * points.weight[part] * GROUPS).astype(np.float32)[:, None, None]
            turns = frames.turning().astype(np.float32) * roots
            for block in blocks(len(values), BLOCK // 8):
                jets = basis.jets(z[block], np.float32)
                values[block], slopes[block] = jets[:, :1] * roots[block], turns[block] @ jets[:, 1 : 1 + 2 * n]
            for total, rows in ((mass, values.reshape(-1, size)), (stiffness, slopes.reshape(-1, size))):
                for own in members:
                    columns = rows if len(members) == 1 else rows.take(own, axis=1)
                    total[np.s_[:] if len(members) == 1 else np.ix_(own, own)] += columns.T @ columns
            sums[group] += roots.ravel() @ values[:, 0]
            totals[group] += np.square(roots).sum()
        masses[group], stiffnesses[group] = mass, 4 * np.pi * stiffness
    means = sums.sum(0) / totals.sum()
    for group in range(GROUPS):
        masses[group] -= np.outer(sums[group] - totals[group] * means, means) + np.outer(means, sums[group])
    masses *= (sectors[:, None] == sectors) / totals.mean()
    stiffnesses /= totals.mean()
    return means, masses, stiffnesses


def _solve(mass: Floats, stiffness: Floats) -> tuple[Floats, Floats]:
    unit = whitening(mass)
    values, vectors = np.linalg.eigh(unit.T @ stiffness @ unit)
    return values, unit @ vectors


def _levels(values: Floats, noise: Floats) -> list[slice]:
    """Cut the values at their widest gaps until each run could be one level. Then settle each border afresh."""

    def cuts(start: int, stop: int) -> list[int]:
        if _one_level(values, noise, slice(start, stop)):
            return [stop]
        cut = start + 1 + int(np.diff(values[start:stop]).argmax())
        return cuts(start, cut) + cuts(cut, stop)

    ends = [0]
    for stop in cuts(0, noise.shape[2]):
        if len(ends) > 1:
            start = ends[-2]
            best = start + _likeliest_border(values[start:stop])
            if _one_level(values, noise, slice(start, stop)):
                ends.pop()
            elif _one_level(values, noise, slice(start, best)) and _one_level(values, noise, slice(best, stop)):
                ends[-1] = best
        ends.append(stop)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _likeliest_border(values: Floats) -> int:
    """Between two Gaussians of one width, each with its own share of the values."""
    left, centred = np.arange(1, len(values)), values - values.mean()
    right, total = left[::-1], centred @ centred
    within = np.maximum(total - np.cumsum(centred)[:-1] ** 2 * len(values) / (left * right), 1e-9 * total)
    return 1 + int((left * np.log(left) + right * np.log(right) - len(values) / 2 * np.log(within)).argmax())


def _one_level(values: Floats, noise: Floats, run: slice) -> bool:
    """Noise E on a degenerate level gives sum (value - mean)^2 = |E less its trace|^2, which is near a chi-square."""
    size, block = run.stop - run.start, noise[:, run, run]
    if size == 1:
        return True
    common = np.trace(block, axis1=1, axis2=2)[:, None, None] * np.eye(size) / size
    variances = (block - common).var(0, ddof=1) / GROUPS
    freedom = variances.sum() ** 2 / np.sum(variances**2 * (2 - np.eye(size))) * (1 - 1 / size)
    # Wilson and Hilferty's quantile, with a margin because the variances are estimates too.
    return size * values[run].var() <= 1.2 * (1 + DEVIATIONS * np.sqrt(2 / (9 * freedom))) ** 3 * variances.sum()
