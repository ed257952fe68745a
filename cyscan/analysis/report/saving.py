"""Put the report in a file, and in MLflow."""

import os
from pathlib import Path

from cyscan.analysis.export import new_file
from cyscan.analysis.report.page import render
from cyscan.errors import CyscanError, InputError
from cyscan.scan.tracking.tracker import REPORT, log_report
from cyscan.store.folders import local_path
from cyscan.store.study import StudyStore

MARK = b'<meta name="generator" content="cyscan report">'


def write_report(store: StudyStore, out: str | os.PathLike[str] | None) -> tuple[Path, str | None, str]:
    """Returns the file, and MLflow's run or else a warning. Only an earlier report is overwritten."""
    if not store.header["shards"]:
        raise InputError(f"{store.folder} holds one training, and no scan to report on")
    if out is None:
        store.local.mkdir(parents=True, exist_ok=True)
    path = store.local / REPORT if out is None else local_path(out)
    with new_file(path, replace=_is_report(path)) as file:
        file.write((page := render(store)).encode())
    try:
        return path, log_report(store, page), ""
    except CyscanError as error:
        return path, None, f"the report is written, but not logged: {error}"


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK in file.read(1000)
