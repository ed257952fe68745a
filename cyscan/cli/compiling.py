"""The command `compile`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from cyscan.cli.options import numbers
from cyscan.errors import InputError

Dimensions = Annotated[
    str, typer.Option(metavar="A,B", help="Of the manifolds whose metrics you will fit, from 2 to 5.")
]


def compile_kernels(dimensions: Dimensions = "3") -> None:
    """Compile the kernels now, and not on first use. Worth doing once before a cluster job."""
    from cyscan.geometry.calabi_yau import DIMENSIONS
    from cyscan.progress import progress_bar

    if not set(wanted := numbers(dimensions, "--dimensions") or ()) <= set(DIMENSIONS):
        raise InputError(f"--dimensions: each must be from {DIMENSIONS[0]} to {DIMENSIONS[-1]}, not {dimensions}")
    steps: list[Callable[[], None]] = [_sampling, _quotients, _classifiers]
    steps += [partial(_fitting, int(dimension)) for dimension in wanted]
    with progress_bar("compiling", len(steps)) as bar:
        for step in steps:
            step()
            bar.advance(1)


def _sampling() -> None:
    from cyscan.metrics.metric import reference_metric
    from cyscan.sampling.sample import sample

    for geometry in "weights:1,1,1,1,2", "[[3,3]]":
        metric = reference_metric(geometry)
        metric.checked(sample(metric.manifold, 8).z)


def _quotients() -> None:
    from cyscan.quotients.search import load_kernels

    load_kernels()


def _classifiers() -> None:
    from cyscan.classifiers.candidates import Candidates
    from cyscan.classifiers.equivariant import graphs_of

    candidates = Candidates([[3], [3]], "Z3")
    candidates.estimate()
    graphs_of(next(iter(candidates)))


def _fitting(dimension: int) -> None:
    from cyscan.metrics.fit import fit_metric

    fit_metric([[2], [dimension + 1]], steps=10, points=1000, strict=False)
