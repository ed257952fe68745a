"""The kernels against PyTorch's autograd, and eta against residues taken by hand."""

import itertools

import numpy as np
import pytest
import torch
from geometries import as_fan, orbifold_chart_case

import cyscan
from cyscan.metrics.formulas import Kind
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.metric import Metric
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.objective import PhiObjective
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.replay import Replay
from cyscan.metrics.tuning import tuned_quotient
from cyscan.sampling.sample import batches

GEOMETRIES = ["quintic", "ks:3:100", "tian-yau", "[[2,3]]"]


def random_metric(geometry, size=0.05):
    manifold = geometry() if callable(geometry) else cyscan.load_geometry(geometry)
    z = cyscan.sample(manifold, 500).z
    inputs = Inputs.calibrated(tuned_quotient(manifold, 1.7 * manifold.kahler_class()), z)
    generator = torch.Generator().manual_seed(0)
    network = PhiNetwork(len(inputs), (48, 16, 32), generator)
    network.last.detach().normal_(std=size, generator=generator)
    return PhiMetric(inputs, network), z


def derivative(polynomial, axis):
    exponents, coefficients = polynomial
    kept = exponents[:, axis] > 0
    return exponents[kept] - np.eye(exponents.shape[1], dtype=int)[axis], (coefficients * exponents[:, axis])[kept]


def in_x(quotient):
    return [(e, c / np.prod(quotient.equations.units**e, axis=1)) for e, c in quotient.equations.polynomials]


def value(polynomial, x):
    return (torch.tensor(polynomial[0] + 0j) @ x.log()).exp() @ torch.tensor(polynomial[1] + 0j)


def potential(metric, x):
    """The Kahler potential of the bent quotient, plus phi, from the definitions. x starts near the level set."""
    quotient, inputs, functions = metric.quotient, metric.inputs, metric.inputs.functions
    charges, t = torch.tensor(metric.manifold.ambient.charges), torch.tensor(quotient.level_set.t)
    bend, gauge = torch.tensor(quotient.bend).clamp(min=1e-12), torch.zeros(len(t), dtype=torch.float64)
    for _ in range(3):
        squares = x.abs().square() * (gauge @ charges).exp()
        moments = squares / (1 - bend * squares)
        gauge = gauge - torch.linalg.solve(charges * moments * (1 + bend * moments) @ charges.T, charges @ moments - t)
    x = x * (gauge @ charges / 2).exp()
    reference = -(torch.log1p(-bend * x.abs().square()) / bend).sum() - t @ gauge

    polynomials, nodes, slopes = {}, [], jacobian(in_x(quotient), x)
    for number, (kind, terms) in enumerate(functions.formulas.nodes):
        a, b, c = terms[0]
        if kind in (Kind.EQUATION, Kind.DERIVATIVE):
            polynomials[number] = in_x(quotient)[a] if kind == Kind.EQUATION else derivative(polynomials[a], b)
            nodes.append(value(polynomials[number], x))
        elif kind == Kind.COORDINATE:
            nodes.append(x[a] / quotient.equations.units[a])
        elif kind == Kind.FORM:
            nodes.append(sum(c * nodes[a] * nodes[b].conj() for a, b, c in terms).real)
        elif kind == Kind.DETERMINANT:
            nodes.append((slopes @ slopes.mH + torch.tensor(np.diag([c for _, _, c in terms]))).det().real.log())
        elif kind in (Kind.TIMES, Kind.PRODUCTS):
            nodes.append(sum((c or 1) * nodes[a] * nodes[b] for a, b, c in terms))
        else:
            nodes.append((nodes[a] + c).log() if kind == Kind.LOG else 1 / (nodes[a] + c))
    features = [nodes[number] for number in functions.outputs]
    scaled = (torch.stack(features) - torch.tensor(inputs.affine[0])) * torch.tensor(inputs.affine[1])
    given = torch.cat([scaled, torch.zeros(len(inputs) - len(scaled) - 1), torch.ones(1)])
    last, first, *hidden = (parameter.detach().double() for parameter in metric.network.parameters())

    def activation(z):
        return z * (1 + z / (1 + z * z).sqrt()) / 2

    layer = activation(given @ first)
    for matrix in hidden:
        layer = activation(layer @ matrix[:-1] + matrix[-1])
    return reference + torch.cat([layer, given]) @ last[:-1]


def jacobian(equations, x):
    return torch.stack([torch.stack([value(derivative(p, i), x) for i in range(len(x))]) for p in equations])


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_metric_is_the_hessian_of_its_potential_by_autograd(geometry):
    metric, z = random_metric(geometry)
    equations, n, scales = in_x(metric.quotient), metric.manifold.dimension, np.exp(-metric.quotient.shift)
    x = metric.quotient.on_level_set(z[7:8])[0][0]
    slopes = jacobian(equations, torch.tensor(x)).numpy()
    inverse, rng = np.linalg.pinv(slopes), np.random.default_rng(0)
    vectors = rng.normal(size=(n, len(x), 2)) @ [1, 1j]
    vectors -= vectors @ slopes.T @ inverse.T

    def along_x(w):
        point = torch.tensor(x) + torch.complex(w[:n], w[n:]) @ torch.tensor(vectors)
        for _ in range(2):
            point = point - torch.tensor(inverse) @ torch.stack([value(p, point) for p in equations])
        return potential(metric, point)

    real = torch.autograd.functional.hessian(along_x, torch.zeros(2 * n, dtype=torch.float64)).numpy()
    expected = (real[:n, :n] + real[n:, n:] + 1j * (real[:n, n:] - real[n:, :n])) / 4 * metric.quotient.size
    found, plain = (m((x * scales)[None], (vectors * scales)[None])[0] for m in (metric, Metric(metric.quotient)))
    assert found == pytest.approx(expected, abs=1e-9 * np.abs(expected).max())
    assert np.abs(found - plain).max() > 0.01 * np.abs(expected).max()


@pytest.mark.parametrize(("geometry", "size"), [("quintic", 0.02), ("quintic", 0.2), ("[[2,3]]", 0.2)])
def test_the_fused_gradient_is_autograds(geometry, size):
    metric, _ = random_metric(geometry, size)
    source = (drawn[:2] for drawn in batches(metric.manifold, 0, "test"))
    objective = PhiObjective(metric.network, Replay(metric.inputs, source, np.random.default_rng(0)), 64)
    results = []
    for differentiate in (objective.fused, objective.autograd):
        residuals, shortfalls = differentiate(np.arange(64), 0.3, 0.2)
        results.append([residuals, shortfalls, *(gradient.numpy().copy() for gradient in objective._gradients)])
    assert shortfalls.any() == (size > 0.1)
    for one, two in zip(*results):
        assert one == pytest.approx(two, abs=1e-4 * float(np.abs(two).max()) + 1e-7)


@pytest.mark.parametrize("geometry", [*GEOMETRIES, orbifold_chart_case])
def test_eta_is_the_same_in_every_chart_whichever_coordinates_are_eliminated(geometry):
    """In the chart of a cone, Omega is the cone's volume times the residue in the cone's own coordinates."""
    metric, z = random_metric(geometry)
    manifold, x = metric.manifold, metric.quotient.on_level_set(z[3:4])[0] * np.exp(-metric.quotient.shift)
    chart, matrix = metric.local(x)
    expected = np.exp(chart.log_eta[0]) * np.linalg.det(matrix[0]).real * manifold.volume(metric.kahler_moduli)
    slopes = jacobian([(p.exponents, p.coefficients) for p in manifold.polynomials], torch.tensor(x[0])).numpy()
    for cone, volume in zip(manifold.ambient.cones, manifold.ambient.dual_bases[1]):
        outside = np.prod(np.abs(np.delete(x[0], cone)))
        for eliminated in map(list, itertools.islice(itertools.combinations(cone, len(slopes)), 6)):
            if np.linalg.cond(minor := slopes[:, eliminated]) < 1e6:
                vectors = np.eye(x.shape[1], dtype=complex)[[i for i in cone if i not in eliminated]]
                vectors[:, eliminated] = -np.linalg.solve(minor, slopes @ vectors.T).T
                omega = volume * outside / abs(np.linalg.det(minor))
                assert np.linalg.det(metric(x, vectors[None])[0]).real / omega**2 == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_metric_does_not_depend_on_the_scaling_of_the_coordinates(geometry):
    metric, z = random_metric(geometry)
    rng, charges, vectors = np.random.default_rng(0), metric.manifold.ambient.charges, metric.tangents(z)
    scales = np.exp(rng.normal(size=(len(z), len(charges), 2)) @ [8, 3j] @ charges)
    along_orbits = rng.normal(size=(*vectors.shape[:2], len(charges))) @ charges * z[:, None]
    assert metric(z * scales, (vectors + along_orbits) * scales[:, None]) == pytest.approx(metric(z, vectors), abs=1e-8)


@pytest.mark.parametrize("geometry", ["ks:1:1", "ks:2:1", "ks:2:2"])
def test_the_metric_is_invariant_under_the_finite_part_of_the_gauge_group(geometry):
    """These are free quotients: phases that change no character move the coordinates, but not the point."""
    metric, z = random_metric(geometry)
    vectors, rays = metric.tangents(z), metric.manifold.ambient.rays
    for turn in np.eye(4):
        phases = np.exp(2j * np.pi * np.linalg.pinv(rays.T) @ turn)
        assert metric(z * phases, vectors * phases) == pytest.approx(metric(z, vectors), abs=1e-8)


def test_the_plain_reference_is_fubini_and_studys_by_rays_or_by_factors():
    bicubic = cyscan.load_geometry("bicubic")
    z, expected = cyscan.sample(bicubic, 300).z, 0
    vectors = cyscan.reference_metric(bicubic).tangents(z)
    for size, factor in ((1, slice(0, 3)), (2.5, slice(3, 6))):
        norm, v = np.square(np.abs(z[:, factor])).sum(1)[:, None, None], vectors[:, :, factor]
        along = v @ z[:, factor, None].conj()
        expected = expected + size * (v @ v.conj().mT / norm - along @ along.conj().mT / norm**2)
    for manifold, make in itertools.product(
        (bicubic, as_fan(bicubic)), (cyscan.reference_metric, cyscan.section_metric)
    ):
        assert make(manifold, [1, 2.5])(z, vectors) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("by_rays", [False, True])
def test_points_with_zero_and_tied_coordinates_are_like_their_neighbours(by_rays):
    fermat = cyscan.load_geometry("fermat-quintic")
    metric, _ = random_metric(as_fan(fermat) if by_rays else fermat)
    z, vectors = np.array([[1, -1, 0, 0, 0], [1, -1, 1e-7, 1e-7j, -1e-7]]), np.tile(np.eye(5)[2:], (2, 1, 1))
    at, near = metric(z, vectors)
    assert at == pytest.approx(near, abs=1e-5)
    assert np.linalg.eigvalsh(at).min() > 0


@pytest.mark.parametrize(
    ("z", "vector", "cause"),
    [
        ([1, 1, 0, 0, 0], [0, 0, 1, 0, 0], "not on the manifold"),
        ([1, -1, 0, 0, 0], [1, 0, 0, 0, 0], "not tangent"),
        ([0, 0, 0, 0, 0], [0, 0, 1, 0, 0], "not a point"),
        ([1, -1, 0, 0], [0, 0, 1, 0], "shapes"),
        ([1, -1, np.nan, 0, 0], [0, 0, 1, 0, 0], "finite"),
    ],
)
def test_bad_arguments_are_refused(z, vector, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        cyscan.reference_metric("fermat-quintic")([z], [[vector]])


@pytest.mark.parametrize("count", [1, 37])
def test_the_metric_in_single_precision_is_that_in_double(count):
    metric, _ = random_metric("quintic", 0.2)
    z = next(batches(metric.manifold, 0, "test"))[0][:count]
    single, double = (metric.local(z, dtype)[1] for dtype in (np.float32, np.float64))
    assert np.abs(double - np.eye(3)).max() > 0.01
    assert single == pytest.approx(double, abs=1e-5)
