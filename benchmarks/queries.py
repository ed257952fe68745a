"""CPU seconds and peak memory of all that reads a study: `queries.py STUDY [NAME ...]`.

Cold is a new process, with start-up and exit. Warm is the same call again in that process, unless it is long.
`sync` writes to the study.
"""

import math
import os
import subprocess
import sys
import tempfile

COMMANDS = {
    "top ten": ["query", "--where", "status == 'ok' and euler < -100", "--sort=-curve_volumes[0]", "--limit", "10"],
    "groups": ["query", "--group", "h11,h21", "--aggregate", "count,mean(volume),median(volume)"],
    "a group per row": ["query", "--group", "id", "--having", "count > 1", "--limit", "10", "--sort=-count"],
    "parquet": ["query", "--out", "rows.parquet"],
    "sorted parquet": ["query", "--sort", "id", "--out", "rows.parquet"],
    "csv": ["query", "--out", "rows.csv"],
    "sync": ["sync"],
    "runs": ["runs", "--json"],
    "best run": ["runs", "--sort", "sigma", "--limit", "1"],
    "report": ["report", "--out", "report.html"],
}
CALLS = {
    "three columns": "study.table(columns='id, h11, volume')",
    "table": "study.table()",
    "dask": "study.dask().groupby('h11').volume.mean().compute()",
    "metric": "study.metric(study.table(where='metric_key != none', columns='id', limit=1).id[0])",
    "points": "study.points(study.table(where='points_key != none', columns='id', limit=1).id[0])",
}
NEEDS = {"best run": "sigma", "metric": "metric_key", "points": "points_key"}
TWICE = """
import contextlib, os, sys, time
import cyscan

def command(*arguments):
    from cyscan.cli import main
    sys.argv = ["cyscan", *arguments]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
    for name in os.listdir():
        os.remove(name)

def timed():
    start = time.process_time()
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        {}
    return time.process_time() - start

print(timed() if timed() < 8 else 0)
"""


def main(study: str, *names: str) -> None:
    from cyscan.store.study import StudyStore

    store = StudyStore(study)
    place, columns = str(store.folder), store.schema().names
    work = {name: f"command{(command, place, *options)}" for name, (command, *options) in COMMANDS.items()}
    work |= {name: f"study = cyscan.open_study({place!r}); {call}" for name, call in CALLS.items()}
    for name in names or (name for name in work if NEEDS.get(name, "id") in columns):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as printed:
            process = subprocess.Popen([sys.executable, "-c", TWICE.format(work[name])], cwd=folder, stdout=printed)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{name} failed")
            printed.seek(0)
            warm = float(printed.read())
        cold = usage.ru_utime + usage.ru_stime - warm
        print(f"{name:16} cold {cold:5.1f}  warm {warm or math.nan:5.2f}  {usage.ru_maxrss / 1024:5.0f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
