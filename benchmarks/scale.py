"""Large scans on two workers, by the clock: `python benchmarks/scale.py [--rows N] [--polytopes N] [--keep DIR]`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

import cyscan
from cyscan.catalogs.kreuzer_skarke import read_polytopes

V26 = Path(os.environ.get("CYSCAN_DATA", Path(__file__).parents[2] / "shared/data")) / "ks/v26.gz"


def timed(title: str, *arguments: object) -> tuple[float, dict[str, Any]]:
    """Run `cyscan ARGUMENTS`, and print its time and the peak resident memory of the driver and of a worker."""
    start, peaks, ray = time.monotonic(), {"driver": 0, "worker": 0}, False
    command = [sys.executable, "-m", "cyscan", *map(str, arguments), "--json"]
    with tempfile.TemporaryFile() as said, psutil.Popen(command, stdout=subprocess.PIPE, stderr=said) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                peaks["driver"] = max(peaks["driver"], driver.memory_info().rss)
                for child in driver.children(recursive=True):
                    ray |= child.name() == "raylet"
                    if child.name().startswith("ray::Actor"):
                        peaks["worker"] = max(peaks["worker"], child.memory_info().rss)
                driver.wait(0.5)
        seconds, _ = time.monotonic() - start, said.seek(0)
        if not (printed := driver.stdout.read()):
            sys.exit(said.read().decode())
    memory = ", ".join(f"{name} {peak / 1e6:.0f} MB" for name, peak in peaks.items()) if ray else "no Ray"
    print(f"{title}: {seconds:.1f} s, {memory}", flush=True)
    return seconds, json.loads(printed)


def scan(title: str, job: dict[str, Any], out: Path, dry_run: bool = False) -> None:
    """Run the job, and then run it again."""
    (file := out.with_suffix(".json")).write_text(json.dumps(job))
    seconds, counts = timed(title, "run", file, "--out", out, "--workers", 2)
    sizes = [path.stat().st_size for path in out.rglob("*") if path.is_file()]
    print(f"  {counts['ok']:,} of {counts['rows']:,} rows ok, {counts['rows'] / seconds:,.0f} a second", end="")
    print(f", {len(sizes)} files, {sum(sizes) / 1e6:.1f} MB")
    timed("  resumed", "run", file, "--out", out)
    if dry_run:
        print("   ", timed("  estimated", "run", file, "--dry-run")[1])


def grid(rows: int, polytopes: int = 100) -> dict[str, Any]:
    return {"geometries": {"kreuzer_skarke": {"h11": [2, 3], "limit": polytopes}}, "kahler": {"grid": rows // 100}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--polytopes", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="a new folder for the large study")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scan("all rows", grid(options.rows), folder / "large", dry_run=True)
        timed("  verified", "verify", folder / "large")
        if options.keep:
            shutil.copytree(folder / "large", options.keep)
        scan("a tenth of the rows", grid(options.rows // 10), folder / "small")
        scan("all rows, with one more polytope", grid(options.rows, 101), folder / "large")
        if not V26.exists():
            print(f"skipped: there is no {V26}")
            return
        source = {"kreuzer_skarke": {"file": str(V26), "limit": options.polytopes}}
        scan("v26.gz", {"geometries": source}, folder / "v26", dry_run=True)
        table = cyscan.open_study(folder / "v26").table(columns=["source", "h11", "h21"])
        records = zip(range(options.polytopes), read_polytopes(str(V26)))
        listed = [[f"v26.gz {record.place}", record.h11, record.h21] for _, record in records]
        print(f"  each record once, in order, with the list's Hodge numbers: {table.values.tolist() == listed}")


if __name__ == "__main__":
    main()
