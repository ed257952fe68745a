"""The GPU path on random quintics and bicubics. It needs only PyTorch, NumPy, SciPy and Numba.

usage: gpu.py [--device cuda] [--seconds 10] [--fits 32] [--steps 1000] [--public]

Times are by the clock, with set-up on the host, and without imports and compilation. `--public` makes the same fits
through `fit_metric` and `fit_metrics` too, with all their checks. It needs cyscan installed.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import cyscan
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.device.jets import DeviceInputs
from cyscan.metrics.device.objective import stack_training, warm_up
from cyscan.metrics.device.pool import Member
from cyscan.metrics.device.quality import device_measure
from cyscan.metrics.device.sizes import STEPS_PER_SECOND, Sizes
from cyscan.metrics.inputs import Inputs
from cyscan.metrics.network import PhiNetwork
from cyscan.metrics.phi import PhiMetric
from cyscan.metrics.tuning import tuned_quotient, tuning_points
from cyscan.sampling.device import device_points
from cyscan.timing import one_thread

FAMILIES = {"quintic": [[5]], "bicubic": [[3], [3]]}


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def member_of(manifold: CalabiYau, widths: list[int], device: torch.device) -> Member:
    inputs = Inputs.calibrated(tuned_quotient(manifold, manifold.kahler_class()), tuning_points(manifold).z)
    return Member(inputs, PhiNetwork(len(inputs), widths).to(device))


def rates(manifold: CalabiYau, count: int, device: torch.device) -> str:
    """The second of two blocks is timed."""
    inputs = DeviceInputs(member_of(manifold, [16], device).inputs, device)
    for seed in range(2):
        start, (z, _), middle = now(), next(device_points(manifold, seed, "rates", count, device)), now()
        inputs.evaluate(z, inputs.room(count))
    return f"{count / (middle - start):,.0f} points a second drawn, {count / (now() - middle):,.0f} with their inputs"


def fitted(manifolds: list[CalabiYau], seconds: float | None, arguments: argparse.Namespace) -> str:
    steps = seconds * STEPS_PER_SECOND if seconds else arguments.steps
    sizes, start = Sizes.for_budget(steps, arguments.batch), now()
    members = [member_of(manifold, sizes.widths, arguments.device) for manifold in manifolds]
    training, ready = stack_training(members, sizes.batch), now()
    spent = (lambda: (time.perf_counter() - start) / seconds) if seconds else (lambda: training.steps / steps)
    training.run(sizes.rate, spent, 0, 1, lambda done: None)
    trained = now()
    reports = [
        device_measure(PhiMetric(m.inputs, m.network), cyscan.sample(x, arguments.points)).columns()
        for m, x in zip(members, manifolds)
    ]
    parts = f"set-up {ready - start:.1f} s, {training.steps} steps {trained - ready:.1f} s, measuring"
    return f"{summary(reports, now() - start)} ({parts} {now() - trained:.1f} s)"


def public(manifolds: list[CalabiYau], **options: object) -> str:
    start = now()
    return summary([metric.report for metric in cyscan.fit_metrics(manifolds, **options)], now() - start)


def summary(reports: list[dict], seconds: float) -> str:
    sigma, least = np.median([r["sigma"] for r in reports]), min(r["min_eigenvalue"] for r in reports)
    score = max(abs(r["volume_ratio"] - 1) / r["volume_ratio_err"] for r in reports)
    quality = f"sigma {sigma:.4f}, least eigenvalue {least:.2f}, volume within {score:.1f} errors"
    if len(reports) == 1:
        return f"{quality}, {seconds:.1f} s"
    return f"median {quality}, {len(reports)} fits in {seconds:.1f} s, {60 * len(reports) / seconds:.0f} fits a minute"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("families", nargs="*", choices=[[], *FAMILIES], default=[])
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--seconds", type=float, default=10, help="of the one long fit")
    parser.add_argument("--fits", type=int, default=32, help="how many short ones are stacked")
    parser.add_argument("--steps", type=int, default=1000, help="of each short one")
    parser.add_argument("--batch", type=int, help="by default from the budget")
    parser.add_argument("--points", type=int, default=50_000, help="to measure each fit on")
    parser.add_argument("--public", action="store_true")
    arguments = parser.parse_args()
    if (device := arguments.device).type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU", "with PyTorch", torch.__version__)
    warm_up(device)
    for name in arguments.families or FAMILIES:
        family = CalabiYau.from_configuration(FAMILIES[name])
        manifolds = [replace(family, seed=seed) for seed in range(arguments.fits)]
        print(f"{name}: {rates(family, 4 * arguments.points, device)}", flush=True)
        print(f"  one: {fitted([family], arguments.seconds, arguments)}", flush=True)
        print(f"  many: {fitted(manifolds, None, arguments)}", flush=True)
        if arguments.public:
            options = {"device": str(device), "batch": arguments.batch, "points": arguments.points}
            print(f"  one, public: {public([family], seconds=arguments.seconds, **options)}", flush=True)
            print(f"  many, public: {public(manifolds, steps=arguments.steps, **options)}", flush=True)


if __name__ == "__main__":
    with one_thread():
        main()
