"""The PyTorch code against the Numba kernels and exact integrals: on the CPU, and on a GPU too where there is one."""

import numpy as np
import pytest
import torch
from geometries import orbifold_chart_case, within

import cyscan
from cyscan.metrics.device.jets import DeviceInputs
from cyscan.metrics.device.quality import device_measure
from cyscan.metrics.eigenvalues import invariants
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.quotient import unpacked
from cyscan.metrics.symmetries import Group
from cyscan.metrics.tuning import tuned_quotient, tuning_points
from cyscan.sampling.device import device_batches, polynomial_roots
from cyscan.sampling.points import Points


def loaded(geometry):
    return geometry() if callable(geometry) else cyscan.load_geometry(geometry)


def inputs_of(manifold, symmetric=False):
    t = manifold.kahler_class()
    group = Group.found(manifold, t) if symmetric else None
    return Inputs.calibrated(tuned_quotient(manifold, t), tuning_points(manifold).z, group, constants=symmetric)


@pytest.mark.parametrize("geometry", ["fermat-quintic", "ks:1:1", orbifold_chart_case, "[[4]]"])
def test_points_drawn_on_the_device_lie_on_the_manifold_and_give_its_volume(geometry, device):
    manifold = loaded(geometry)
    z, weight, draw, draws = next(device_batches(manifold, 0, "test", 3000, device))
    points = Points(manifold, z.T.numpy(force=True), weight.numpy(force=True) / draws, draw.numpy(force=True), draws)
    assert points.max_residual < 1e-11
    assert (np.diff(points.draw) >= 0).all()
    assert points.effective_points > 0.7 * len(points)
    within(cyscan.measure(cyscan.reference_metric(manifold), points).volume_ratio, 1, 0.025)
    # Omega cancels from that ratio, but not from its own integral.
    ours, hosts = (found.integral(1) for found in (points, cyscan.sample(manifold, 20_000)))
    assert abs(ours.value - hosts.value) < 4 * np.hypot(ours.error, hosts.error) < 0.06 * hosts.value


def test_roots_of_very_different_sizes_are_all_found(device):
    rng = np.random.default_rng(0)
    roots = np.exp(np.sort(rng.normal(size=(7, 200)), axis=0) * 8 + 7j * rng.random((7, 200)))
    found = polynomial_roots(torch.tensor(np.array([np.poly(r)[::-1] for r in roots.T]).T, device=device))
    assert found.gather(0, found.abs().argsort(0)).numpy(force=True) == pytest.approx(roots, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("geometry", "symmetric"),
    [
        *((geometry, False) for geometry in ("quintic", "ks:4:100", orbifold_chart_case, "tian-yau", "[[2,3]]")),
        ("dwork-quintic", True),
    ],
)
def test_the_jets_are_the_kernels_up_to_the_choice_of_frame(geometry, symmetric, device):
    inputs = inputs_of(manifold := loaded(geometry), symmetric)
    rng, n, charges = np.random.default_rng(0), manifold.dimension, manifold.ambient.charges
    z = tuning_points(manifold).z[:150] * np.exp(rng.normal(size=(150, len(charges), 2)) @ [8, 3j] @ charges)
    log_eta = inputs.evaluate(z, expected := inputs.room(len(z), float)).log_eta
    ported = DeviceInputs(inputs, device)
    ported.functions.block = 64
    found = ported.room(len(z)).double()
    assert ported.evaluate(torch.tensor(z.T, device=device), found).numpy(force=True) == pytest.approx(log_eta)

    def scalars(jets):
        """The values, and each slope and Hessian contracted with those of the first few functions."""
        slopes, hessians = jets[:, 1 : 1 + n] + 1j * jets[:, 1 + n : 1 + 2 * n], jets[:, 1 + 2 * n :]
        forms = unpacked(hessians.mT.reshape(len(z), -1, n, n))
        mixed = np.einsum("pfab,pa,pb->pf", forms, slopes[..., 0].conj(), slopes[..., 1])
        return jets[:, 0], slopes.mT @ slopes[..., :8].conj(), hessians.mT @ hessians[..., :12], mixed

    for one, two in zip(scalars(found.numpy(force=True)), scalars(expected)):
        np.testing.assert_allclose(one, two, atol=1e-9)


def test_the_measurement_is_the_hosts(device):
    inputs, generator = inputs_of(manifold := cyscan.load_geometry("ks:2:7")), torch.Generator().manual_seed(0)
    network = PhiNetwork(len(inputs), [16, 16], generator)
    network.last.detach().normal_(std=0.05, generator=generator)
    metric, points = PhiMetric(inputs, network.to(device)), cyscan.sample(manifold, 2000)
    assert device_measure(metric, points).columns() == pytest.approx(cyscan.measure(metric, points).columns(), rel=1e-5)


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_the_determinant_and_the_least_eigenvalue_are_lapacks_with_their_gradients(n):
    packed = torch.eye(n) + torch.randn(50, n, n, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    packed.requires_grad_()
    eigenvalues = torch.linalg.eigvalsh(unpacked(packed))
    determinant, least, size = invariants(packed)
    for found, expected in (determinant, eigenvalues.prod(1)), (least, eigenvalues[:, 0]):
        gradients = [torch.autograd.grad(value.sum(), packed, retain_graph=True)[0] for value in (found, expected)]
        torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]))
    torch.testing.assert_close(size, (determinant[:, None] / eigenvalues).square().mean(1).sqrt())
    assert 0.99 < invariants(torch.eye(n))[1] <= 1
