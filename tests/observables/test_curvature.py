import math

import numpy as np
import pytest
from geometries import within

import cyscan
from cyscan.observables.curvature import euler_integral, ricci_measure, riemann, top_chern


def fermat_points(count):
    """On the unit sphere, with tangent vectors that are orthonormal in the Fubini-Study metric at t = 1."""
    points = cyscan.sample("fermat-quintic", count)
    z = points.z / np.linalg.norm(points.z, axis=1, keepdims=True)
    return points, z, np.linalg.svd(np.stack([z.conj(), z**4], axis=1))[2][:, 2:].conj()


def second_fundamental_form(z, v):
    return np.einsum("pi,pai,pci->pac", 20 * z**3, v, v) / np.linalg.norm(5 * z**4, axis=1)[:, None, None]


def test_the_riemann_tensor_obeys_gauss_equation():
    _, z, v = fermat_points(20)
    z[0], v[0] = np.array([1, -1, 0, 0, 0]) / math.sqrt(2), np.eye(5)[2:]
    bend, g = second_fundamental_form(z, v), np.eye(3)
    ambient = np.einsum("ab,cd->abcd", g, g) + np.einsum("ad,cb->abcd", g, g)
    found = riemann(cyscan.reference_metric("fermat-quintic", [7]), 3j * z, 3j * v)
    assert found == pytest.approx(7 * (ambient - np.einsum("pac,pbd->pabcd", bend, bend.conj())), abs=1e-3)


def test_the_ricci_measure_has_its_stated_normalisation():
    points, z, v = fermat_points(1000)
    scalar = 12 - np.square(np.abs(second_fundamental_form(z, v))).sum((1, 2))
    exact = (5 / 6) ** (1 / 3) * points.mean(np.pi * np.abs(scalar)).value
    assert ricci_measure(cyscan.reference_metric("fermat-quintic", [2]), points).value == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_projective_space_has_euler_number_one_more_than_its_dimension(n):
    tensor = np.einsum("ab,cd->abcd", np.eye(n), np.eye(n)) + np.einsum("ad,cb->abcd", np.eye(n), np.eye(n))
    assert top_chern(tensor[None]) / math.factorial(n) == pytest.approx([n + 1])


def test_a_good_metric_is_ricci_flat_and_has_the_euler_number(fermat):
    assert (
        ricci_measure(fermat, 1000).value < 0.05 * ricci_measure(cyscan.reference_metric("fermat-quintic"), 1000).value
    )
    within(euler_integral(fermat, 50_000, evaluations=2000), -200, 10)


@pytest.mark.parametrize(("geometry", "euler"), [("fermat-quartic", 24), ("[[3,3]]", -144), ("ks:2:1", None)])
def test_the_euler_number_needs_no_ricci_flat_metric(geometry, euler):
    metric = cyscan.fit_metric(geometry, steps=30, points=2000)
    euler = euler or metric.manifold.euler
    within(euler_integral(metric, 100_000, evaluations=2000), euler, 0.1 * abs(euler))
