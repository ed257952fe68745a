"""How near a manifold is to being singular, by a search that starts from the sampled points of least eta."""

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.metrics.quotient import Quotient
from cyscan.sampling.sample import sample
from cyscan.timing import one_thread

POINTS, SLICED_POINTS = 8192, 2048
GIVEN_EFFORT = 8  # random coefficients are never exactly singular, but typed ones often are
ITERATIONS = 20
SINGULAR, NEARLY_SINGULAR = 1e-7, 3e-3


def singularity_columns(quotient: Quotient) -> dict[str, float | bool]:
    distance = singular_distance(quotient)
    return {
        "singular_distance": distance,
        "nearly_singular": distance < NEARLY_SINGULAR,
        "singular": distance < SINGULAR,
    }


@one_thread()
def singular_distance(quotient: Quotient) -> float:
    """The least size found of (p_j, sum_j l_j dp_j) over points and unit vectors l, relative to a typical gradient.

    It is zero at a singular point, and otherwise about the relative change of the equations that would make one. The
    search is Levenberg and Marquardt's, and local: it can miss a singular point, but it cannot invent one.
    """
    manifold, equations = quotient.manifold, quotient.equations
    effort = GIVEN_EFFORT if manifold.given_polynomials else 1
    chart = quotient.chart(
        sample(manifold, effort * (POINTS if len(manifold.degrees) == 1 else SLICED_POINTS), purpose="singular").z
    )
    charges, count = manifold.ambient.charges, manifold.ambient.coordinates

    def local(x: Complexes, order: int) -> tuple[Floats, list[Complexes]]:
        """The derivatives in unit directions, scaled as eta is, which varies little where X is smooth."""
        stretch = 1 / (1 - quotient.bend * np.abs(x) ** 2)
        gauge = np.linalg.slogdet((charges * np.abs(x * stretch)[:, None] ** 2) @ charges.T)[1]
        scale = np.exp(np.log(stretch).sum(1) - gauge / 2)[:, None] / typical
        value, slope, *curve = equations.derivatives(x, order)
        slope = slope * scale[:, :, None] / stretch[:, None]
        curve = [part * scale[:, :, None, None] / (stretch[:, :, None] * stretch[:, None])[:, None] for part in curve]
        return stretch, [value * scale, slope, *curve]

    def residual(x: Complexes) -> tuple[Complexes, Complexes]:
        """With the best l."""
        value, slope = local(x, 1)[1]
        mix = np.linalg.eigh(slope.conj() @ slope.mT)[1][:, :, 0]
        return np.concatenate([value, np.einsum("pj,pji->pi", mix, slope)], axis=1), mix

    typical = np.ones(len(manifold.degrees))
    typical = np.median(np.linalg.norm(local(chart.x[:256], 1)[1][1], axis=2), axis=0)
    x = chart.x[np.argsort(chart.log_eta)[: effort * SLICED_POINTS // 6]]
    (errors, mix), damping = residual(x), np.full(len(x), 0.1)
    for iteration in range(ITERATIONS):
        stretch, (_, slope, curve) = local(x, 2)
        by_point = np.concatenate(
            [slope, np.einsum("pj,pjik->pik", mix, curve), charges * (x.conj() * stretch)[:, None] * 10], axis=1
        )
        jacobian = np.pad(by_point, ((0, 0), (0, 1), (0, len(typical))))
        jacobian[:, len(typical) : len(typical) + count, count:], jacobian[:, -1, count:] = slope.mT, 10 * mix.conj()
        normal = jacobian.conj().mT @ jacobian + damping[:, None, None] * np.eye(jacobian.shape[2])
        step = np.linalg.solve(normal, jacobian[:, : errors.shape[1]].conj().mT @ errors[:, :, None])[:, :count, 0]
        trial = quotient.on_level_set((x - step / stretch) * np.exp(-quotient.shift))[0]
        trial_errors, trial_mix = residual(trial)
        better = np.linalg.norm(trial_errors, axis=1) < np.linalg.norm(errors, axis=1)
        x[better], errors[better], mix[better] = trial[better], trial_errors[better], trial_mix[better]
        damping = np.maximum(damping * np.where(better, 0.2, 10), 1e-13)
        if iteration >= 1:  # the worst will not catch up
            kept = np.argsort(np.linalg.norm(errors, axis=1))[: max(8, len(x) * 3 // 5)]
            x, errors, mix, damping = x[kept], errors[kept], mix[kept], damping[kept]
    return float(np.linalg.norm(errors, axis=1).min())
