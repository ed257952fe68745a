"""The figures of docs/performance.md on metrics: sigma against CPU time on one core.

usage: metrics.py [--seconds 10,100] [--image FILE] [PART ...]

Our seconds cover sampling, inputs and training. The baseline trains for as long, and its data come on top.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import baseline
import numpy as np

import cyscan
from cyscan.catalogs.kreuzer_skarke import read_polytopes, shipped_polytopes
from cyscan.metrics.fit import fit_metric
from cyscan.timing import one_thread

POINTS = 20_000
BENCH = "random_quintic", "random_bicubic", "paper_toric"
# The best of cymetric, cymyc and MLGeometry at 10, 30 and 100 s, on another machine.
PEERS = {"random_quintic": (0.188, 0.155, 0.083), "random_bicubic": (0.203, 0.174, 0.135)}


def fitted(label: Any, geometry: Any, t: Any = None, **options: Any) -> Any:
    report = (metric := fit_metric(geometry, t, points=POINTS, **options)).report
    shown = (
        f"{name} {report[name]:.3g}" for name in ("sigma", "fit_cpu_seconds", "steps", "damping") if name in report
    )
    print(f"{label!s:34}", *shown, sep="  ", flush=True)
    return metric


def beside_baseline(label: str, manifold: Any, seconds: float) -> tuple[float, float]:
    ours, (theirs, data) = fitted(label, manifold, seconds=seconds), baseline.sigma_after(manifold, seconds)
    print(f"{'  baseline':34}  sigma {theirs:.3g}, after a further {data:.1f} s on its data", flush=True)
    return ours.report["sigma"], theirs


class Parts:
    def __init__(self, seconds: list[float], image: Path | None) -> None:
        self._seconds, self._image = seconds, image

    def bench(self) -> None:
        """The manifolds that the defaults were tuned on."""
        curves = {}
        for name, path in zip(BENCH, baseline.bench_files(*BENCH)):
            budgets = [seconds for seconds in self._seconds if name in PEERS or seconds <= 10]
            curves[name] = [beside_baseline(name, cyscan.load_geometry(path), seconds) for seconds in budgets]
        if self._image:
            self._plot(curves)

    def _plot(self, curves: dict[str, list[tuple[float, float]]]) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 3.6), layout="constrained")
        for axis, name in zip(figure.subplots(1, 2, sharey=True), PEERS):
            axis.loglog([10, 30, 100], PEERS[name], "^:", color="grey", label="best peer (another machine)")
            axis.loglog(self._seconds, np.array(curves[name])[:, 1], "s--", color="C1", label="baseline")
            axis.loglog(self._seconds, np.array(curves[name])[:, 0], "o-", color="C0", label="cyscan")
            axis.set(title=name.replace("_", " "), xlabel="CPU seconds", ylabel="sigma")
            axis.grid(which="both", alpha=0.2)
        axis.legend(fontsize=8)
        figure.savefig(self._image, dpi=80)

    def untuned(self) -> None:
        """Other coefficients, and other polytopes."""
        for name in ("quintic", "bicubic", "ks:2:21", "ks:3:77"):
            beside_baseline(name, replace(cyscan.load_geometry(name), seed=41), 10)

    def hard(self) -> None:
        fitted("random_bicubic at (1, 4)", *baseline.bench_files("random_bicubic"), [1, 4], seconds=30)
        self._over([record.manifolds()[0] for record in shipped_polytopes(2)], 10)

    def large(self) -> None:
        """The five sample polytopes with h11 = 10."""
        baseline.bench_files()
        records = read_polytopes(str(baseline.SHARED / "data/ks/samples_h11_6_to_491.txt"), [10])
        self._over([record.manifolds()[0] for record in records], self._seconds[-1])

    def _over(self, manifolds: list[Any], seconds: float) -> None:
        sigmas = [fitted(number, one, seconds=seconds).report["sigma"] for number, one in enumerate(manifolds, 1)]
        print(f"median {np.median(sigmas):.4f}, largest {max(sigmas):.4f}")

    def grid(self) -> None:
        """64 classes of the bicubic from one network, and every eighth of them fitted alone. Checks are timed too."""
        manifold, classes = cyscan.load_geometry("bicubic"), [[1, ratio] for ratio in np.geomspace(1 / 3, 3, 64)]
        points, began = cyscan.sample(manifold, 10_000), time.process_time()
        region = cyscan.fit_region(manifold, classes, points=2000, steps=11000)
        shared = [fit_metric(manifold, t, points=points, start=region, steps=0).report["sigma"] for t in classes]
        print(f"one network: {time.process_time() - began:.0f} s; median sigma {np.median(shared):.4f}", flush=True)
        began = time.process_time()
        alone = [fit_metric(manifold, t, points=points, steps=1800).report["sigma"] for t in classes[3::8]]
        print(f"8 fits: {time.process_time() - began:.0f} s; median sigma {np.median(alone):.4f}")

    def symmetric(self) -> None:
        fitted("Fermat quintic", *baseline.bench_files("fermat_quintic"), seconds=60)
        fitted("Fermat quartic", "fermat-quartic", seconds=60)
        for geometry, group in ((*baseline.bench_files("paper_bicubic"), "Z3xZ3"), ("quintic", "Z5xZ5")):
            metric = fitted(f"over {group}", geometry, action=group, seconds=10)
            z = cyscan.sample(metric.manifold, 100).z
            g = np.array([metric(z @ matrix.T, metric.tangents(z) @ matrix.T) for matrix in metric.deck])
            print(f"  invariant to {np.abs(g - g[0]).max():.0e}")
            print(f"  volume {metric.volume:.5f}: {cyscan.volume(metric, 50_000)}")
            fitted("  with no use of symmetry", metric.manifold, metric.kahler_moduli, symmetry=False, seconds=10)


def main() -> None:
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=", ".join(names) + "; by default the first")
    parser.add_argument("--seconds", default="10,100")
    parser.add_argument("--image", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"unknown part {min(unknown)}")
    for name in arguments.parts or names[:1]:
        print(f"## {name}")
        getattr(Parts(list(map(float, arguments.seconds.split(","))), arguments.image), name)()


if __name__ == "__main__":
    with one_thread():
        main()
