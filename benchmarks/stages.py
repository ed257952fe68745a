"""A row's CPU seconds, bytes and files in each stage: `python benchmarks/stages.py [topology | metrics]`."""

import itertools
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from cyscan.scan.plan import Plan, Shard
from cyscan.scan.worker import Worker
from cyscan.store.places import listing
from cyscan.store.study import StudyStore
from cyscan.timing import one_thread

DATA = Path(os.environ.get("CYSCAN_DATA", Path(__file__).parents[2] / "shared/data"))
SAMPLES = str(DATA / "ks/samples_h11_6_to_491.txt")
SMALL = {"kreuzer_skarke": {"h11": 2}}
METRIC = {name: {} for name in ("topology", "sample", "metric")}
OBSERVABLES = {"ricci": {}, "euler": {}, "slopes": {}, "spectrum": {}, "hym": {"bundles": [[1, -1]]}}


def measure(title: str, geometries: dict[str, Any], stages: dict[str, Any], rows: int, warm_up: bool = False) -> None:
    """`rows` geometries, evenly spread over the source."""
    plan, seconds = Plan.of({"geometries": geometries, "stages": stages}), Counter[str]()
    entries = (entry for shard in plan.shards() for entry in shard.entries)
    chosen = tuple(itertools.islice(entries, 0, None, plan.extent.geometries // rows))[:rows]
    with tempfile.TemporaryDirectory() as folder, (store := StudyStore(folder)).driven(plan.header()):
        worker, names = Worker(plan, store), list(plan.options)
        position = worker.begin(Shard(0, chosen, range(1)), True, {})
        while isinstance(position, tuple):
            name, start = names[position[3]] if len(position) == 4 else "topology", time.process_time()
            position = worker.step()
            seconds[name] += time.process_time() - start
        stored = {
            kind: [int(stamp.split()[0]) for _, stamp in listing(store.folder / kind)]
            for kind in ("tables", "points", "metrics")
        }
    if not warm_up or position["failed"]:
        print(f"{title}: {dict(position)}")
        print("  seconds: " + ", ".join(f"{name} {spent / rows:.3g}" for name, spent in seconds.items()))
        sizes = (f"{kind} {sum(each) / rows:,.0f} in {len(each) / rows:.3g}" for kind, each in stored.items() if each)
        print("  bytes and files: " + ", ".join(sizes), flush=True)


def reading(title: str, geometries: dict[str, Any]) -> None:
    plan, start = Plan.of({"geometries": geometries}), time.process_time()
    count = plan.extent.geometries
    print(f"the driver's pass over {title}: {(time.process_time() - start) / count * 1e6:.0f} microseconds an entry")


def topology() -> None:
    measure("", SMALL, {"topology": {}}, 1, warm_up=True)
    measure("", {"cicy": {"numbers": [7862, 7884, 7890]}}, {"quotients": {"seconds": 1}}, 3, warm_up=True)
    measure("h11 = 5", {"kreuzer_skarke": {"h11": 5}}, {"topology": {}}, 200)
    for h11 in (10, 20, 30):
        measure(f"h11 = {h11}", {"kreuzer_skarke": {"file": "v26.gz", "h11": h11}}, {"topology": {}}, 100)
    for h11 in (50, 100):
        measure(f"h11 = {h11}", {"kreuzer_skarke": {"file": SAMPLES, "h11": h11}}, {"topology": {}}, 5)
    measure("CICYs", {"cicy": {}}, {"topology": {}, "quotients": {"seconds": 3}}, 200)
    reading("v26.gz", {"kreuzer_skarke": {"file": "v26.gz"}})
    reading("Parquet", {"kreuzer_skarke": {"file": str(DATA / "ks/parquet")}})


def metrics() -> None:
    brief = {"sample": {"points": 2000}, "metric": {"steps": 30}}
    brief |= {"ricci": {"points": 1000}, "slopes": {"points": 2000}, "euler": {"points": 20_000, "evaluations": 1000}}
    brief |= {"spectrum": {"count": 5, "basis": 50, "points": 5000}}
    brief |= {"hym": {"bundles": [[1, -1]], "steps": 30, "points": 5000}}
    measure("", SMALL, brief, 1, warm_up=True)
    measure("h11 = 2", SMALL, METRIC | OBSERVABLES, 1)
    measure("h11 = 30", {"kreuzer_skarke": {"file": SAMPLES, "h11": 30}}, METRIC, 1)


if __name__ == "__main__":
    if not DATA.is_dir():
        sys.exit(f"there is no {DATA}")
    os.environ["CYSCAN_DATA"] = str(DATA)
    with one_thread():
        for part in (topology, metrics):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part()
