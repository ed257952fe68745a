"""The command `compile`."""

from cyscan.progress import progress_bar


def compile_kernels() -> None:
    """Compile the kernels for threefolds now, and not on first use. Worth doing once before a cluster job."""
    from cyscan.metrics.fit import fit_metric

    geometries = "weights:1,1,1,1,2", "[[3,3]]"
    with progress_bar("compiling", len(geometries)) as bar:
        for geometry in geometries:
            fit_metric(geometry, steps=20, points=2000)
            bar.advance(1)
