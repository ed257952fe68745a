"""Polytopes per second: a topology scan of all with h11 <= 5 on two workers, beside a bare CYTools loop on one core."""

import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

import cyscan
from cyscan.catalogs.kreuzer_skarke import SHIPPED_H11, shipped_polytopes
from cyscan.catalogs.palp import palp_vertices
from cyscan.geometry.polytopes import _cytools
from cyscan.timing import one_thread

EVERY = 5  # the loop takes one polytope in so many


def bare_loop() -> float:
    polytope_class = _cytools().Polytope
    vertices = [palp_vertices(*record.content) for h11 in SHIPPED_H11 for record in shipped_polytopes(h11)][::EVERY]
    start = time.process_time()
    for newton in vertices:
        polytope = polytope_class(newton).dual()
        polytope.h11(lattice="N"), polytope.h21(lattice="N")
        if polytope.is_favorable(lattice="N"):
            manifold = polytope.triangulate().get_cy()
            manifold.intersection_numbers(in_basis=True), manifold.second_chern_class(in_basis=True)
            manifold.compute_cy_volume(manifold.toric_kahler_cone().tip_of_stretched_cone(1))
    return len(vertices) / (time.process_time() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.time()
        study = cyscan.run(Path(__file__).parents[1] / "jobs" / "ks_topology.yaml", folder, workers=2)
        whole, table = time.time() - start, study.table(columns=["h11", "favourable", "status"])
        shards = sorted((path.stat().st_mtime, path) for path in Path(folder, "tables").rglob("*.parquet"))
        later = sum(len(pq.read_table(path, columns=["id"])) for _, path in shards[2:])
    rate = later / (shards[-1][0] - shards[1][0])  # from when two shards are done, so that both workers have started
    with one_thread():
        bare = bare_loop()
    print(table.groupby("h11").agg(polytopes=("status", "size"), favourable=("favourable", "sum")))
    print(f"{(table.status == 'ok').sum()} of {len(table)} rows ok, in {whole:.1f} s with start-up")
    print(f"scan {rate:.0f} a second, bare loop {bare:.0f}: {rate / bare:.1f} times")


if __name__ == "__main__":
    main()
