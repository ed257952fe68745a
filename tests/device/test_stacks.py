"""Fits whose points and inputs are on the device, alone and stacked. Where there is no GPU, the CPU plays its part."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import cyscan
from cyscan.metrics.device import attempts, together
from cyscan.metrics.device.objective import StackObjective, stack_training
from cyscan.metrics.device.pool import Member
from cyscan.metrics.device.soap import StackSoap
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.loss import SCALE, TOP
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.objective import PhiObjective
from cyscan.metrics.quotient import Quotient
from cyscan.metrics.replay import Replay, drawn

SMALL = {"batch": 32, "width": 32, "depth": 2, "points": 2000}


@pytest.fixture
def options(device, monkeypatch):
    monkeypatch.setattr(attempts, "DEVICES", ("cpu", "cuda"))
    return SMALL | {"device": device.type}


def member(seed, device, size=0.0):
    manifold, generator = cyscan.load_geometry("bicubic", seed), torch.Generator().manual_seed(seed)
    inputs = Inputs.calibrated(Quotient(manifold, np.array([1.0, 1 + seed])), cyscan.sample(manifold, 300).z)
    network = PhiNetwork(len(inputs), [16, 16], generator)
    network.last.detach().normal_(generator=generator).mul_(size)
    return Member(inputs, network.to(device), seed, error=0.2)


def test_a_fits_gradient_in_a_stack_is_the_fused_kernels_and_its_worst_point_is_kept(device):
    members = [member(seed, device, 0.2) for seed in (0, 1)]
    stack = StackObjective(members, 64)
    gradients, (jets, log_eta, weight) = stack.gradients(0), (array[1].cpu() for array in stack.pool.draw())
    jets[: stack.pool.hard] = 0  # as the ring was
    replay = Replay(members[1].inputs, drawn(members[1].inputs.functions.quotient.manifold, 0, "test"), None)
    replay.jets[:64], replay.log_eta[:64], replay.weight[:64] = jets.numpy(), log_eta.numpy(), weight.numpy()
    alone = PhiObjective(members[1].network.cpu(), replay, 64)
    _, shortfalls = alone.fused(np.arange(64), SCALE * 0.2, TOP)
    for found, expected in zip(gradients, alone._gradients):
        tolerance = 1e-4 if device.type == "cpu" else 2e-2  # TF32
        assert (found[1].cpu().flatten() - expected.flatten()).norm() < tolerance * expected.norm()
    assert shortfalls.max() > 0
    assert torch.equal(stack.pool.jets[1, stack.pool.size].cpu(), jets[shortfalls.argmax()])


def test_a_fit_is_the_same_bit_for_bit_whichever_others_share_its_stack_even_one_that_diverges(device):
    found = []
    for members in [member(0, device), member(1, device)], [member(0, device), member(2, device, np.nan)]:
        training = stack_training(members, 32)
        assert training.run(0.01, lambda: training.steps / 8, 0, 1, lambda done: None)  # noqa: B023
        found.append([parameter.detach() for parameter in members[0].network.parameters()])
    assert np.isnan(training.objective.losses["1"])
    assert all(torch.equal(one, two) and one.any() for one, two in zip(*found))


def test_orthogonal_iteration_finds_the_eigenbasis_of_a_singular_covariance(device):
    rotation = torch.linalg.qr(torch.randn(12, 12, generator=torch.Generator().manual_seed(0))).Q.to(device)
    eigenvalues = torch.tensor([1e4, 1e3, 1e2, 10, 1, *[0] * 7], device=device)
    covariance, basis = (rotation * eigenvalues @ rotation.T)[None], torch.eye(12, device=device)[None]
    for _ in range(3):
        basis = StackSoap([covariance]).eigenbasis(covariance, basis).float()
    torch.testing.assert_close(basis[0].T @ basis[0], torch.eye(12, device=device))
    torch.testing.assert_close(basis[0].T @ covariance[0] @ basis[0], eigenvalues.diag(), atol=0.1, rtol=0)


def test_many_fits_are_stacked_by_kind_and_each_is_a_metric_of_its_own_case(options, monkeypatch, tmp_path):
    sizes, trained = [], together._trained
    monkeypatch.setattr(together, "_trained", lambda stack: sizes.append(len(stack)) or trained(stack))
    cases = [("bicubic", [1, 1.5]), "[[2,3]]", "bicubic"]
    metrics = cyscan.fit_metrics(cases, steps=60, **options)
    assert sorted(sizes) == [1, 2]
    assert [metric.kahler_moduli.tolist() for metric in metrics] == [[1, 1.5], [1], [1, 1]]
    for metric in metrics:
        assert metric.report["sigma"] < 0.6 * metric.report["sigma_reference"]
        assert (metric.report["attempts"], metric.report["steps"], metric.curve[-1, 0]) == (1, 60, 60)
    cyscan.save_metric(metrics[0], tmp_path / "0")
    alone = cyscan.fit_metric(*cases[0], steps=60, **options)
    assert alone.report["sigma"] == pytest.approx(metrics[0].report["sigma"], rel=0.1)
    on_host = cyscan.measure(cyscan.load_metric(tmp_path / "0"), cyscan.sample("bicubic", 2000))
    assert on_host.sigma.value == pytest.approx(metrics[0].report["sigma"], rel=1e-4)
    further = cyscan.fit_metric(*cases[0], start=alone, steps=15, batch=32, points=2000, device=options["device"])
    assert further.report["sigma"] < 1.02 * alone.report["sigma"]


def test_a_fit_that_fails_leaves_its_error_and_the_others_go_on(options):
    twice = {"ambient": [5], "polynomials": ["x0^3 + x1^3 + x2^3 + x3^3 + x4^3 + x5^3"] * 2}
    failed, fitted = cyscan.fit_metrics([twice, "quintic"], steps=20, **options)
    assert isinstance(failed, cyscan.CyscanError)
    assert fitted.report["min_eigenvalue"] > 0


@pytest.mark.parametrize(
    ("cases", "more", "cause"),
    [
        ("quintic", {}, "list of cases"),
        (["quintic", ("bicubic", [1, -1])], {}, "case 1"),
        ([("bicubic", 1, 2)], {}, "3 items"),
        (["quintic"], {"points": 10}, "at least 1000"),
        (["quintic"], {"device": "cuda:99"}, "GPUs"),
    ],
)
def test_bad_input_is_refused_before_any_fit(cases, more, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        cyscan.fit_metrics(cases, steps=10**8, **more)


def test_the_benchmark_needs_only_pytorch_numpy_scipy_and_numba():
    absent = "pydantic flint yaml threadpoolctl rich typer igraph cytools zarr ray fsspec pandas psutil"
    script = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
    code = f"import runpy, sys; sys.modules |= dict.fromkeys({absent.split()})\n"
    code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    small = "quintic --device cpu --seconds 0.1 --fits 2 --steps 2 --batch 16 --points 1000"
    done = subprocess.run([sys.executable, "-c", code, *small.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "fits a minute" in done.stdout
