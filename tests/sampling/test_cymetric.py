import numpy as np
import pytest
from scan.scanning import command, refusal

import cyscan


@pytest.mark.parametrize(("geometry", "t", "cubed"), [("bicubic", [1, 2], 54), ("[[3,3]]", [1], 9)])
def test_an_export_keeps_cymetrics_convention(tmp_path, geometry, t, cubed):
    """mean(weight det g / |Omega|^2) = d_ijk t^i t^j t^k, for the Fubini-Study metric with t / pi."""
    manifold = cyscan.load_geometry(geometry)
    points = cyscan.sample(manifold, 40_000)
    cyscan.export_cymetric(points, tmp_path / "dataset.npz", validation=0.5)
    with np.load(tmp_path / "dataset.npz") as file:
        (real, imag), (weight, omega), pullbacks = (
            np.split(file["X_val"], 2, axis=1),
            file["y_val"].T,
            file["val_pullbacks"],
        )
    g = 0
    for size, factor in zip(t, map(np.flatnonzero, manifold.ambient.charges)):
        z, v = (real + 1j * imag)[:, factor], pullbacks[:, :, factor]
        assert np.abs(z).max(1) == pytest.approx(1)
        norm, along = np.square(np.abs(z)).sum(1)[:, None, None], v @ z.conj()[:, :, None]
        g = g + size / np.pi * (v @ v.conj().mT / norm - along @ along.conj().mT / norm**2)
    assert np.mean(weight * np.linalg.det(g).real / omega) == pytest.approx(cubed, rel=0.03)

    again = cyscan.import_cymetric(tmp_path / "dataset.npz", manifold)
    assert again.weight == pytest.approx(points.weight)
    one, two = (cyscan.measure(cyscan.reference_metric(manifold), sample).volume_ratio for sample in (points, again))
    assert (two.value, two.error) == (pytest.approx(one.value), pytest.approx(one.error))

    with np.load(tmp_path / "dataset.npz") as file:
        np.savez(tmp_path / "theirs.npz", **{name: file[name] for name in file if name != "draw"})
    theirs = cyscan.import_cymetric(tmp_path / "theirs.npz", manifold)
    assert (theirs.draws, theirs.weight) == (100, pytest.approx(points.weight))


def test_wrong_files_are_refused_and_nothing_is_overwritten(tmp_path):
    points, path = cyscan.sample("quintic", 500), tmp_path / "dataset.npz"
    cyscan.export_cymetric(points, path)
    with pytest.raises(cyscan.InputError, match="exists"):
        cyscan.export_cymetric(points, path)
    with pytest.raises(cyscan.InputError, match="not on the geometry"):
        cyscan.import_cymetric(path, "fermat-quintic")
    with pytest.raises(cyscan.InputError, match="shapes"):
        cyscan.import_cymetric(path, "bicubic")
    np.savez(path, X_train=np.array([print], object))
    with pytest.raises(cyscan.InputError, match="not a readable"):
        cyscan.import_cymetric(path, "quintic")


def test_resaved_files_give_the_same_integral_and_altered_weights_are_refused(tmp_path):
    points, path = cyscan.sample("fermat-quintic", 20_000), tmp_path / "dataset.npz"
    cyscan.export_cymetric(points, path)
    with np.load(path) as file:
        x, y = (np.concatenate([file[f"{name}_train"], file[f"{name}_val"]]) for name in "Xy")

    def volume(x, y):
        np.savez_compressed(path, y_val=y[:0], X_val=x[:0], y_train=y, X_train=x, note="mine")
        return cyscan.import_cymetric(path, "fermat-quintic").integral(1).value

    assert volume(x.astype("f4"), y.astype("f4")) == pytest.approx(points.integral(1).value)
    kept = y[:, 0] < np.quantile(y[:, 0], 0.95)  # cymetric's rtails
    for altered in ((x[kept], y[kept]), (x, y / [6, 1])):
        with pytest.raises(cyscan.InputError, match="trimmed or rescaled"):
            volume(*altered)


def test_the_command_exports_the_points_that_it_checked(tmp_path):
    arguments = "sample", "bicubic", "--points", 500, "--cymetric", tmp_path / "dataset.npz"
    assert command(*arguments).status == 0
    exported = cyscan.import_cymetric(tmp_path / "dataset.npz", "bicubic")
    assert exported.weight == pytest.approx(cyscan.sample("bicubic", 500).weight)
    assert "does not exist yet" in refusal(*arguments, "--out", tmp_path / "points")
    assert not (tmp_path / "points").exists()
