"""Time every command and every public Python call, and print the tables of docs/timings.md.

usage: interfaces.py [WORD ...]    only the parts so named, and the rows that have one of the words
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cyscan
from cyscan.catalogs.public import cache_folder, find_list

GEOMETRIES = {
    "A": "[[2],[2],[3]]",
    "B": "weights:1,1,12,28,42",
    "C": "[[3,3]]",
    "D": "[[2,0,0],[0,2,0],[0,0,2],[1,1,0],[1,0,1],[0,1,1]]",
    "E": "weights:41,48,51,52,64",
    "K": "[[2],[3]]",
    "F": "[[2],[5]]",
}


class Row(NamedTuple):
    code: str  # a command or Python, with {X} for the geometry, {n} for the size, {out} for a new path, or a `MADE`
    inputs: str = " "  # the small geometry, the large one, and one of ten times its h11
    n: int | None = None  # it is also run at ten times this
    warm: bool = True


METRIC = Row("cyscan metric {X} --steps {n} --points 1e4 --out {out}", "AB", 200)
SAMPLE = Row("cyscan sample {X} --points {n} --out {out}", "AB", 50_000)
RUN = Row("cyscan run {job} --workers 1 --out {out}", "AB", 500, warm=False)
DATA = Row("cyscan classify data --group Z3 --source generated --cicys 12 --workers 1 --out {out}", warm=False)
TRAIN = Row("cyscan classify train --group Z3 --data {data} --steps 20 --out {out}", warm=False)
SUBMIT = Row("cyscan submit {job} --out {out} --wait --json", "A", warm=False)
MADE = {"metric": METRIC, "points": SAMPLE, "study": RUN, "data": DATA, "classifier": TRAIN, "job_id": SUBMIT}
ARGUMENTS = {  # made before the call, where it names them
    "X": "X = cyscan.load_geometry('{X}')",
    "g": "g = cyscan.load_metric('{metric}')",
    "p": "p = cyscan.load_points('{points}')",
    "z": "z = cyscan.sample(g.manifold, {n}).z; v = g.tangents(z)",
    "k": "k = [1, -1] + [0] * (len(cyscan.load_geometry('{X}').ambient.basis) - 2)",
}
PARTS = {
    "geometry": [
        Row("cyscan --help"),
        Row("cyscan init {out}.yaml"),
        Row("cyscan compile"),
        Row("cyscan data fetch --from {cicy_list}"),
        Row("cyscan describe quintic"),
        Row("cyscan describe {X}", "ABE"),
        Row("cyscan.load_geometry('{X}')", "ABE"),
        Row("cyscan.describe(X)", "CD"),
        Row("cyscan.slope_zero_class(X, [k])", "AD"),
        Row("cyscan quotients {X}", "CD"),
        Row("cyscan.free_actions(X, ['Z2', 'Z3'])", "CD"),
    ],
    "sampling": [
        SAMPLE,
        Row("cyscan sample {X} --points {n} --cymetric {out}", "CD", 10_000),
        Row("cyscan.sample(X, {n})", "AB", 50_000),
        Row("cyscan.sample(X, {n})", "CD", 10_000),
        Row("cyscan.sample(X, {n})", "KF", 50_000),
        Row("cyscan.save_points(p, '{out}')", "AB", 50_000),
        Row("cyscan.load_points('{points}')", "AB", 50_000),
        Row("cyscan.export_cymetric(p, '{out}'); cyscan.import_cymetric('{out}', X)", "A", 50_000),
    ],
    "metrics": [
        METRIC,
        Row("cyscan.fit_metric(X, steps={n}, points=10000)", "CD", 200),
        Row("cyscan.fit_metric(X, steps=200, points=10000)", "KF"),
        Row("cyscan.fit_metric(X, action='Z3xZ3', steps=200, points=10000)", "C"),
        Row("cyscan.fit_region(X, [[1, 1, 2], [2, 1, 1]], steps=200, points=10000)", "A"),
        Row("cyscan.fit_metrics([X] * 2, steps=50, points=10000)", "A"),
        Row("cyscan.load_metric('{metric}')", "A"),
        Row("cyscan.save_metric(g, '{out}')", "A"),
        Row("g(z, v)", "AB", 10_000),
        Row("cyscan.measure(cyscan.reference_metric(X), p)", "AB", 50_000),
        Row("cyscan.measure(cyscan.section_metric(X), p)", "A", 50_000),
    ],
    "observables": [
        Row("cyscan.volume(g, {n})", "AD", 10_000),
        Row("cyscan.slopes(g, points={n})", "AD", 10_000),
        Row("cyscan.integrate(g, lambda x: abs(x[:, 0]) / abs(x[:, :2]).sum(1), points={n})", "AD", 10_000),
        Row("cyscan.riemann(g, z, v)", "AD", 100),
        Row("cyscan.ricci_measure(g, {n})", "AD", 1000),
        Row("cyscan.euler_integral(g, 20 * {n}, evaluations=1000)", "AD", 1000),
        Row("cyscan.spectrum(g, {n}, count=10, basis=200)", "AD", 5000),
        Row("cyscan.hym_connection(g, k, 5000, steps={n})", "AD", 100),
    ],
    "studies": [
        Row("cyscan run {job} --dry-run", "A"),
        RUN,
        Row("cyscan.run('{job}', '{study}')", "A"),
        Row("cyscan verify {study}", "A", 500),
        Row("cyscan query {study} --where volume>1 --sort volume --limit 10", "AB", 500),
        Row("cyscan.open_study('{study}').table()", "AB", 500),
        Row("cyscan report {study} --out {out}.html", "A", 500),
        Row("cyscan runs {study}", "A"),
        Row("cyscan sync {study}", "A"),
        Row("until_it_answers('ui {study} --port 5917', 5917)", "A", warm=False),
    ],
    "classifiers": [
        DATA,
        TRAIN,
        Row("cyscan classify predict {classifier} {X}", "C"),
        Row("cyscan.train_classifier('Z3', data='{data}', steps=20)"),
        Row("cyscan.load_classifier('{classifier}')"),
    ],
    "ray": [
        Row("cyscan.train_metric(X, workers=1, steps=200, points=10000)", "A", warm=False),
        Row("with cyscan.dask_on_ray(): cyscan.open_study('{study}').dask().volume.max().compute()", "A", warm=False),
    ],
    "cluster": [  # in this order
        Row("cyscan cluster up --port 8917 --workers 1", warm=False),
        SUBMIT,
        Row("cyscan status {job_id}"),
        Row("cyscan logs {job_id}"),
        Row("cyscan stop {job_id}"),
        Row("cyscan cluster down", warm=False),
    ],
}
# It runs each step in turn, and writes down the seconds that each took.
CHILD = """
import json, os, sys, time
import cyscan

def command(text):
    from cyscan.cli import main
    sys.argv = text.split()
    try:
        main()
    except SystemExit as stop:
        assert not stop.code

def until_it_answers(text, port):
    import socket, subprocess
    with subprocess.Popen([sys.executable, "-m", "cyscan", *text.split()]) as server:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert server.poll() is None
            time.sleep(0.05)
        server.terminate()

clocks, spent = lambda: (time.perf_counter(), time.process_time() + sum(os.times()[2:4])), []
_, record, *steps = sys.argv
for step in steps:
    before = clocks()
    command(step) if step.startswith("cyscan ") else exec(step)
    spent.append([end - start for start, end in zip(before, clocks())])
json.dump(spent, open(record, "w"))
"""
Seconds = tuple[float, float]  # by the clock, and of CPU


class Timed(NamedTuple):
    cold: Seconds
    warm: list[Seconds]  # the same again, then at ten times the size
    out: str
    printed: str


class Names(dict):
    """What a row's code can name. The inputs that other rows make are made when they are first asked for."""

    def __missing__(self, name: str) -> str:
        if name == "job":
            kahler = {"random": self["n"] or RUN.n}
            job = {"name": "timed", "geometries": {"list": [self["X"]]}, "kahler": kahler, "stages": {"topology": {}}}
            (path := Path(self["out"] + ".json")).write_text(json.dumps(job))
            return str(path)
        if name == "cicy_list":
            return str(find_list("cicy"))
        row = MADE[name]
        key = self["key"] if row.inputs[1:] else row.inputs
        made = timed(row, key, self["n"] or row.n if row in (SAMPLE, RUN) else row.n)
        return json.loads(made.printed)["job_id"] if name == "job_id" else made.out


@cache
def timed(row: Row, key: str, n: int | None) -> Timed:
    """One fresh process. What it takes beyond its later steps is the cold time."""
    folder, steps = Path(tempfile.mkdtemp(dir=SCRATCH)), []
    setup = "; ".join(line for name, line in ARGUMENTS.items() if re.search(rf"(?<![{{\w-]){name}\b", row.code))
    usual = row.warm and n == row.n
    for index, size in enumerate([n] + [n] * usual + [10 * (n or 0)] * bool(usual and n and key == row.inputs[0])):
        names = Names(X=GEOMETRIES.get(key), key=key, n=size, out=str(folder / str(index)))
        steps += [setup.format_map(names) * (index != 1), row.code.format_map(names)]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    child = [sys.executable, "-c", CHILD, folder / "spent", *steps]
    done = subprocess.run(child, env=ENVIRONMENT, capture_output=True, text=True)
    whole = time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    if done.returncode:
        raise cyscan.CyscanError(f"{steps[1]}: {done.stderr[-300:]}")
    later = json.loads((folder / "spent").read_text())[2:]
    clock, cpu = (total - sum(step[k] for step in later) for k, total in enumerate(whole))
    return Timed((clock, cpu), later[1::2], str(folder / "0"), done.stdout)


def line(row: Row) -> str:
    small, *others = (timed(row, key, row.n) for key in row.inputs)
    cells: list[Seconds | None] = []
    for found in (small, others[0] if others else None):
        cells += [found and found.cold, found.warm[0] if found and found.warm else None]
    if row.n:
        cells.append(small.warm[1] if row.warm else timed(row, row.inputs[0], 10 * row.n).cold)
    else:
        cells.append(others[1].warm[0] if others[1:] else None)
    code = re.sub(r"'?\{(\w+)\}'?", lambda name: name[1] if len(name[1]) == 1 else name[1].upper(), row.code)
    texts = ["{:.2f} / {:.2f}".format(*cell) if cell else "" for cell in cells]
    return "| " + " | ".join([f"`{code}`", ", ".join(row.inputs), f"{row.n:,}" if row.n else "", *texts]) + " |"


def main(words: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "cyscan", "compile", "--dimensions", "2,3,4"], check=True)
    for part, rows in PARTS.items():
        if part not in words and words:
            rows = [
                row for row in rows if part != "cluster" and any(word in row.code for word in set(words) - set(PARTS))
            ]
        if rows:
            print(f"\n### {part.capitalize()}\n")
            print("| Interface | Inputs | n | Small, cold | Small, warm | Large, cold | Large, warm | Ten times |")
            print("|---" * 8 + "|")
        for row in rows:
            try:
                print(line(row), flush=True)
            except cyscan.CyscanError as error:
                print(f"not timed: {error}", file=sys.stderr)
    listed = " ".join(row.code for rows in PARTS.values() for row in rows)
    if missing := [name for name in cyscan.__all__ if name.islower() and f"cyscan.{name}(" not in listed]:
        print("no row for", *missing, file=sys.stderr)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as SCRATCH:
        # A cache of its own, and no servers: the user's lists, cluster and MLflow runs stay as they are.
        ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "RAY_A"))}
        ENVIRONMENT |= {"XDG_CACHE_HOME": SCRATCH, "OMP_NUM_THREADS": "1"}
        Path(SCRATCH, "cyscan").mkdir()
        Path(SCRATCH, "cyscan", "kernels").symlink_to(cache_folder() / "kernels")
        try:
            main(sys.argv[1:])
        finally:
            subprocess.run([sys.executable, "-m", "cyscan", "cluster", "down"], env=ENVIRONMENT, capture_output=True)
