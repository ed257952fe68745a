"""The tables and pictures of docs/paper.md.

usage: paper.py [--out DIR] [--images DIR] [PART ...]

A part that has a job runs it into DIR, or reads what is already there. All of them take about 20 minutes on one core.
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import cyscan
from cyscan.catalogs.documents import read_document
from cyscan.metrics.budget import FitOptions
from cyscan.observables.basis import Basis
from cyscan.observables.curvature import euler_integral
from cyscan.observables.hym import hym_connection
from cyscan.observables.measures import Frames
from cyscan.plain import cell
from cyscan.timing import Stopwatch, one_thread

JOBS = Path(__file__).parents[1] / "jobs"
ANSATZE = "free", "additive", "elementwise", "matrix", "phi"


def table(rows: list[dict[str, Any]], names: str) -> None:
    print("|", " | ".join(names.split()), "|\n|" + "---|" * len(names.split()))
    for row in rows:
        print(
            "|", " | ".join(cell(row, name) if row.get(name) == row.get(name, 0) else "" for name in names.split()), "|"
        )
    print(flush=True)


def geometry_of(job: str) -> Any:
    return cyscan.load_geometry(read_document(JOBS / f"{job}.yaml")["geometries"]["list"][0], folder=JOBS)


def best_of_81(metric: Any) -> float:
    """The least HYM measure on O(1, -1) that the paper's functions give, fitted on the very points that measure it."""
    points, basis = cyscan.sample(metric.manifold, 10_000), Basis.of(metric.quotient, 81)
    frames = Frames.at(metric, points.z, curvature=True)
    source, weight = frames.traces(frames.chart.curvature) @ [1, -1], points.weight * frames.density
    laplacians = frames.traces(basis.jets(points.z)[:, 7:, : len(basis.monomials)].mT)
    residual = np.ones(len(points))
    for _ in range(30):  # reweighted least squares, which tends to the least sum of moduli
        root = np.sqrt(weight / np.maximum(np.abs(residual), 1e-4))
        residual = source - laplacians @ np.linalg.lstsq(laplacians * root[:, None], source * root)[0]
    return float(weight @ np.abs(residual) / (weight @ np.abs(source)))


class Parts:
    def __init__(self, out: Path, images: Path) -> None:
        self._out, self._images = out, images

    def _run(self, job: str, name: str = "main") -> list[dict[str, Any]]:
        return cyscan.run(JOBS / f"{job}.yaml", out=self._out / job, workers=1).table(name).to_dict("records")

    def _metric(self, job: str, row: dict[str, Any]) -> Any:
        return cyscan.load_metric(cyscan.open_study(self._out / job).store.part("metrics", row["metric_key"]))

    def _save(self, figure: Any, name: str) -> None:
        self._images.mkdir(parents=True, exist_ok=True)
        figure.savefig(self._images / f"{name}.png", dpi=70)

    def quintic(self) -> None:
        table(self._run("paper_quintic"), "degree sigma ricci fit_cpu_seconds")
        (row,) = self._run("paper_quintic_spectrum")
        levels = zip(row["levels"], row["levels_err"], row["multiplicities"])
        table([dict(zip(("level", "level_err", "multiplicity"), level)) for level in levels], "level multiplicity")

    def ansatze(self) -> None:
        rows = self._run("paper_ansatze", "models")
        table(rows, "model sigma ricci loss_kahler loss_transition class_error volume_ratio fit_cpu_seconds")
        figure, axes = plt.subplots(1, 5, figsize=(16, 3.4), layout="constrained")
        for row, label in zip(rows, [*ANSATZE[:4], "phi, patch inputs", "phi", "donaldson", "algebraic"]):
            colour, metric = f"C{row['fit']}", self._metric("paper_ansatze", row)
            axes[4].loglog(row["ricci"], row["sigma"], "o", color=colour, label=label)
            history = getattr(metric, "history", {"monge_ampere": metric.curve[:, 1]} if label == "phi" else {})
            for axis, name in zip(axes, ("monge_ampere", "transition", "kahler", "kahler_class")):
                axis.set(title=f"{name} loss", xlabel="step")
                if name in history:
                    axis.semilogy(metric.curve[:, 0], np.where(history[name], history[name], np.nan), color=colour)
        axes[4].set(xlabel="ricci", ylabel="sigma", title="after the fit")
        figure.legend(loc="outside right center")
        self._save(figure, "paper_ansatze")

    def classes(self) -> None:
        """Each ansatz on a CICY and on a toric hypersurface."""
        for manifold in map(geometry_of, ("paper_bicubic", "paper_toric")):
            rows, points = [], cyscan.sample(manifold, 30_000)
            for model in ANSATZE:
                steps = 2500 if model == "free" else 1000  # it first has to learn the reference metric
                metric = cyscan.fit_metric(manifold, points=points, model=model, steps=steps, strict=False)
                weights, history = FitOptions(model=model).loss_weights, getattr(metric, "history", {})
                local = [weights[name] * values for name, values in history.items() if name != "kahler_class"]
                rows.append({"geometry": manifold.name, "model": model, **metric.report})
                rows[-1]["first_loss"], *_, rows[-1]["last_loss"] = sum(local) if local else metric.curve[:, 1]
            names = "loss_monge_ampere loss_kahler loss_transition class_error volume_ratio min_eigenvalue"
            table(rows, f"geometry model sigma first_loss last_loss {names}")

    def bicubic(self) -> None:
        rows = self._run("paper_bicubic")
        table(rows, "kahler_moduli volume volume_integral sigma fit_cpu_seconds")
        found, errors, exact = (np.array([row[f"slopes{end}"] for row in rows]) for end in ("", "_err", "_exact"))
        print(np.array2string(found, precision=2, suppress_small=True), f"errors up to {errors.max():.2f}")
        off = ~np.eye(len(rows), dtype=bool)
        print(f"non-zero slopes are off by {np.abs(found[off] / exact[off] - 1).mean():.2%} on average\n")
        figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
        for row in rows:
            left.semilogy(
                *self._metric("paper_bicubic", row).curve.T, label=np.array2string(np.round(row["kahler_moduli"], 2))
            )
        left.set(xlabel="step", ylabel="running sigma")
        left.legend(ncols=2, fontsize=8)
        right.plot(
            [row["kahler_moduli"][1] / row["kahler_moduli"][0] for row in rows], [row["sigma"] for row in rows], "o"
        )
        right.set(xlabel="t2 / t1", ylabel="sigma", ylim=0)
        self._save(figure, "paper_bicubic")

    def hym(self) -> None:
        (row,) = self._run("paper_hym")
        table([row], "sigma hym_sigma symmetry_order")
        metric = self._metric("paper_hym", row)
        solved = [{"method": "galerkin"}]
        rows = [
            {"options": str(o), **hym_connection(metric, [1, -1], 10_000, **o).sigma.columns("measure")} for o in solved
        ]
        table([*rows, {"options": "the best of the 81 functions", "measure": best_of_81(metric)}], "options measure")

    def toric(self) -> None:
        table(self._run("paper_toric"), "volume volume_integral sigma ricci fit_cpu_seconds")

    def euler(self) -> None:
        for geometry in ("quintic", "bicubic", geometry_of("paper_toric"), "[[3,3]]"):
            metric, clock = cyscan.fit_metric(geometry, steps=1000), Stopwatch()
            row = {
                "name": metric.manifold.name,
                "euler": metric.manifold.euler,
                **euler_integral(metric).columns("found"),
            }
            table([row | {"seconds": clock.seconds}], "name euler found seconds")

    def cone(self) -> None:
        rows = self._run("bicubic_spectrum")
        figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
        for row in rows:
            ratio = np.full(len(row["spectrum"]) - 1, row["kahler_moduli"][1] / row["kahler_moduli"][0])
            axis.errorbar(
                ratio, row["spectrum"][1:], row["spectrum_err"][1:], fmt="_", color="C0", elinewidth=0.5, ms=12
            )
        axis.set(xscale="log", xlabel="t2 / t1", ylabel="eigenvalue at unit volume", ylim=0)
        axis.minorticks_off()
        axis.set_xticks([0.2, 0.5, 1, 2, 5], ["1/5", "1/2", "1", "2", "5"])
        self._save(figure, "bicubic_spectrum")
        first = [row | {"first": row["spectrum"][1], "first_err": row["spectrum_err"][1]} for row in rows]
        table(first, "kahler_moduli sigma first")


def main() -> None:
    names = [name for name in vars(Parts) if not name.startswith("_")]
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=", ".join(names))
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--images", type=Path, default=JOBS.parent / "docs" / "images")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"unknown part {min(unknown)}")
    for name in arguments.parts or names:
        print(f"## {name}\n")
        getattr(Parts(arguments.out, arguments.images), name)()


if __name__ == "__main__":
    plt.switch_backend("agg")
    with one_thread():
        main()
