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
    "S": "[[1,1],[3,0],[0,3]]",
}
GROUPS = {"G": "Z2", "H": "Z3"}


class Row(NamedTuple):
    code: str  # a command or Python, with {X} for the input, {n} for the size, {out} for a new path, or a `MADE`
    inputs: str = " "  # the small geometry or group, the large one, and one of ten times its h11
    n: int | None = None  # it is also run at ten times this
    warm: bool = True


METRIC = Row("cyscan metric {X} --steps {n} --points 1e4 --out {out}", "AB", 200)
SAMPLE = Row("cyscan sample {X} --points {n} --out {out}", "AB", 50_000)
RUN = Row("cyscan run {job} --workers 1 --out {out}", "AB", 500, warm=False)
FITS = Row("cyscan run {fit_job} --workers 1 --out {out}", "AD", 2, warm=False)
DATA = Row("cyscan classify data --group {X} --source generated --cicys {n} --workers 1 --out {out}", "GH", 12, False)
TRAIN = Row("cyscan classify train --group {X} --data {data} --steps {n} --out {out}", "GH", 20, warm=False)
SUBMIT = Row("cyscan submit {job} --out {out} --wait --json", "AB", 500, warm=False)
SIZED = {"points": SAMPLE, "study": RUN, "fits": FITS}  # made at the size of the row that names them
MADE = SIZED | {"metric": METRIC, "data": DATA, "classifier": TRAIN, "job_id": SUBMIT}
STAGES = {"job": {"topology": {}}, "fit_job": {"sample": {"points": 2000}, "metric": {"steps": 20}}}
ARGUMENTS = {  # made before the call, where it names them
    "X": "X = cyscan.load_geometry('{X}')",
    "g": "g = cyscan.load_metric('{metric}')",
    "p": "p = cyscan.load_points('{points}')",
    "z": "z = cyscan.sample(g.manifold, {n}).z; v = g.tangents(z)",
    "k": "k = [1, -1] + [0] * (len(cyscan.load_geometry('{X}').ambient.basis) - 2)",
    "t": "t = [2] + [1] * (len(X.ambient.basis) - 1)",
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
        Row("cyscan.describe(X)", "CDE"),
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
        Row("cyscan.export_cymetric(p, '{out}'); cyscan.import_cymetric('{out}', X)", "AD", 50_000),
    ],
    "metrics": [
        METRIC,
        Row("cyscan.fit_metric(X, steps={n}, points=10000)", "CD", 200),
        Row("cyscan.fit_metric(X, steps={n}, points=10000)", "KF", 200),
        Row("cyscan.fit_metric(X, action='Z3xZ3', steps={n}, points=10000)", "CS", 100),
        Row("cyscan.fit_region(X, [t, t[::-1]], steps={n}, points=10000)", "AD", 100),
        Row("cyscan.fit_metrics([X] * {n}, steps=50, points=10000)", "AD", 2),
        Row("cyscan.load_metric('{metric}')", "AB"),
        Row("cyscan.save_metric(g, '{out}')", "AB"),
        Row("g(z, v)", "AB", 10_000),
        Row("cyscan.measure(cyscan.reference_metric(X), p)", "AB", 50_000),
        Row("cyscan.measure(cyscan.section_metric(X), p)", "AD", 50_000),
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
        Row("cyscan run {job} --dry-run", "AB", 500),
        RUN,
        FITS,
        Row("cyscan.run('{job}', '{study}')", "AB", 500),
        Row("cyscan verify {study}", "AB", 500),
        Row("cyscan query {study} --where volume>1 --sort volume --limit 10", "AB", 500),
        Row("cyscan.open_study('{study}').table()", "AB", 500),
        Row("cyscan report {study} --out {out}.html", "AB", 500),
        Row("cyscan runs {fits}", "AD", 2),
        Row("cyscan sync {fits}", "AD", 2),
        Row("until_it_answers('ui {fits} --port 5917', 5917)", "AD", 2, warm=False),
    ],
    "classifiers": [
        DATA,
        TRAIN,
        Row("cyscan classify predict {classifier} {X} --votes {n}", "CD", 201),
        Row("cyscan.train_classifier('{X}', data='{data}', steps={n})", "GH", 20),
        Row("cyscan.load_classifier('{classifier}')", "GH"),
    ],
    "ray": [
        Row("cyscan.train_metric(X, workers=1, steps={n}, points=10000)", "AD", 200, warm=False),
        Row("with cyscan.dask_on_ray(): cyscan.open_study('{study}').dask().volume.max().compute()", "AB", 500, False),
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
        if name in STAGES:
            kahler = {"random": self["n"]}
            job = {"name": "timed", "geometries": {"list": [self["X"]]}, "kahler": kahler, "stages": STAGES[name]}
            (path := Path(self["out"] + ".json")).write_text(json.dumps(job))
            return str(path)
        if name == "cicy_list":
            return str(find_list("cicy"))
        row = MADE[name]
        key = self["key"] if self["key"] in (GROUPS if row.inputs[0] in GROUPS else GEOMETRIES) else row.inputs[0]
        made = timed(row, key, self["n"] if name in SIZED else row.n)
        return json.loads(made.printed)["job_id"] if name == "job_id" else made.out


@cache
def timed(row: Row, key: str, n: int | None) -> Timed:
    """One fresh process. What it takes beyond its later steps is the cold time."""
    folder, steps = Path(tempfile.mkdtemp(dir=SCRATCH)), []
    setup = "; ".join(line for name, line in ARGUMENTS.items() if re.search(rf"(?<![{{\w-]){name}\b", row.code))
    usual = row.warm and n == row.n
    for index, size in enumerate([n] + [n] * usual + [10 * (n or 0)] * bool(usual and n and key == row.inputs[0])):
        names = Names(X=(GEOMETRIES | GROUPS).get(key), key=key, n=size, out=str(folder / str(index)))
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
