"""Time, CPU time and peak memory of commands on a topology study, start-up included: `queries.py STUDY [NAME ...]`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMANDS = {
    "top ten": [
        "query",
        "--where",
        "status == 'ok' and euler < -100",
        "--sort=-curve_volumes[0]",
        "--limit",
        "10",
        "--json",
    ],
    "groups": ["query", "--group", "h11,h21", "--aggregate", "count,mean(volume),median(volume)", "--json"],
    "a group per row": ["query", "--group", "id", "--having", "count > 1", "--limit", "10", "--sort=-count", "--json"],
    "report": ["report", "--out", "report.html"],
    "parquet": ["query", "--out", "rows.parquet"],
    "sorted parquet": ["query", "--sort", "id", "--out", "rows.parquet"],
    "csv": ["query", "--out", "rows.csv"],
}


def main(study: str, *names: str) -> None:
    for name in names or COMMANDS:
        command, *options = COMMANDS[name]
        with tempfile.TemporaryDirectory() as folder:
            start, arguments = time.time(), [sys.executable, "-m", "cyscan", command, os.path.abspath(study), *options]
            process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, size = time.time() - start, sum(path.stat().st_size for path in Path(folder).iterdir())
        if status:
            sys.exit(f"{name} failed")
        cpu, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        print(
            f"{name:16} {seconds:5.1f} s  {cpu:5.1f} CPU s  {memory:5.0f} MB"
            + f"  writes {size / 1e6:.2f} MB" * bool(size)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
