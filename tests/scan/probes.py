"""Custom stages for the tests."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil

from cyscan import OutOfScope, Stage


def _curves(row, power=1):
    curves = [{"curve": k, "volume": volume**power} for k, volume in enumerate(row.values["curve_volumes"])]
    return {"smallest": np.min(row.values["curve_volumes"]) ** power, "curves": [*curves, {"curve": -1}]}


def _misbehave(row):
    match row.values["kahler_index"]:
        case 1:
            raise ZeroDivisionError("on\npurpose")
        case 3:
            os.kill(os.getpid(), signal.SIGKILL)
        case 5:
            time.sleep(10_000)
        case 6:
            raise OutOfScope("not for this one")
    return {"double": 2 * row.kahler_moduli[0]}


def _gate(row, folder):
    """Rows from the third on say that they have begun, and wait for the file `open`."""
    while row.values["kahler_index"] >= 2 and not Path(folder, "open").exists():
        Path(folder, "waiting").touch()
        time.sleep(0.1)
    return {}


def _sockets(row):
    """Both ends of every Internet socket of the driver and its descendants."""
    driver = next(process for process in psutil.Process().parents() if process.name() == "raylet").parent()
    hosts = set()
    for process in [driver, *driver.children(recursive=True)]:
        try:
            hosts |= {end.ip for found in process.net_connections() for end in (found.laddr, found.raddr) if end}
        except (psutil.NoSuchProcess, psutil.AccessDenied):  # it has just ended
            continue
    return {"hosts": sorted(hosts), "home": os.environ["HOME"]}


def _overwrite(row):
    row.values["volume"] = 0


def _full_disk(row):
    raise OSError(28, "No space left on device")


def _unreadable(row, tries=[]):  # noqa: B006
    """An error that passes on the first row, and one that lasts on the second."""
    tries.append(index := row.values["kahler_index"])
    if index == 1 or tries == [0]:
        raise OSError(5, "Input/output error")
    return {}


unreadable = Stage(_unreadable, {})
curves = Stage(
    _curves, {"smallest": float}, needs=("topology",), cost=0, tables={"curves": {"curve": int, "volume": float}}
)
misbehave = Stage(_misbehave, {"double": float}, cost=0.001)
gate = Stage(_gate, {}, cost=10)
sockets = Stage(_sockets, {"hosts": list[str], "home": str})
echo = Stage(lambda row, result: result, {"number": int, "text": str, "flag": bool}, cost=0)
label = Stage(lambda row, texts: {"text": texts[row.values["kahler_index"]]}, {"text": str}, cost=4)
overwrite = Stage(_overwrite, {})
full_disk = Stage(_full_disk, {})
clash = Stage(lambda row: {}, {"volume": float})
circle = Stage(lambda row: {}, {}, needs=("probes:circle",))


def _logged(name, row, **result):
    """Notes the call in the file $PROBE_LOG. It fails on the sources named in $PROBE_FAILS."""
    with open(os.environ["PROBE_LOG"], "a") as log:
        print(name, row.values["id"], file=log)
    if f"{name} {row.values['source']}" in os.environ.get("PROBE_FAILS", "").split(","):
        raise RuntimeError("not today")
    return result


def _first(row, factor=1):
    return _logged("first", row, size=factor * row.values["volume"], moduli=[{"t": t} for t in row.kahler_moduli])


def _second(row):
    return _logged("second", row, total=row.values["size"] + sum(each["t"] for each in row.tables["moduli"]))


def _kept(row):
    """Stores an array for each manifold."""
    from cyscan.store.arrays import Group, write_group

    def make(draft):
        write_group(draft, "numbers", {}, {"values": np.arange(5, dtype=np.int8) * _logged("make", row, n=2)["n"]})

    folder = row.store.part("numbers", row.manifold.key)
    found = row.store.cached(folder, lambda folder: Group(folder, "numbers")["values"], make)
    return _logged("kept", row, kept=int(found.sum()))


def _weights(row):
    return {"weights": [row.points.weight.sum(), row.metric.report["sigma"]]}


first = Stage(_first, {"size": float}, cost=0.01, tables={"moduli": {"t": float}})
second = Stage(_second, {"total": float}, needs=("probes:first",), cost=2)
kept = Stage(_kept, {"kept": int}, cost=2)
regional = Stage(lambda row: {"of": row.kahler.count}, {"of": int}, depends=lambda options, kahler: kahler.count)
weights = Stage(_weights, {"weights": list[float]}, needs=("metric",))
dying = Stage(lambda row: os.kill(os.getpid(), signal.SIGKILL), {}, cost=3)
