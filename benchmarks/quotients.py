"""Free quotients on the CICY list: counts against Braun's table, and CPU time beside the reference script.

    python benchmarks/quotients.py [existence] [classification] [batches] [--groups Z2,Z3] [--list favourable]

It reads the lists, the table and the reference script from ../shared.
"""

import argparse
import csv
import importlib.util
import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

from cyscan.catalogs.cicy_lists import CicyRecord, read_cicy_list
from cyscan.quotients.enumeration import enumerate_actions
from cyscan.quotients.freeness import are_free
from cyscan.quotients.groups import abelian_group, is_prime
from cyscan.quotients.search import search_free_actions

SHARED = Path(__file__).resolve().parents[2] / "shared"
LISTS = {"original": "cicylist.txt.gz", "favourable": "cicy3f.json.gz"}
PARTS = ("existence", "classification", "batches")


def timed[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def reference_script() -> ModuleType:
    spec = importlib.util.spec_from_file_location("cyclic", SHARED / "spikes" / "cyclic.py")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def existence(records: list[CicyRecord], groups: list[str]) -> None:
    """Which CICYs have a free action of prime order. Both sides first discard by the listed Euler number."""
    reference = reference_script()

    def theirs(matrices: dict[int | None, np.ndarray], p: int) -> set[int | None]:
        return {number for number, matrix in matrices.items() if next(reference.free_actions(matrix, p), None)}

    def ours(matrices: dict[int | None, np.ndarray], p: int) -> set[int | None]:
        return {n for n, matrix in matrices.items() if next(enumerate_actions(matrix, f"Z{p}", screened=True), None)}

    print("| Group | CICYs | Same set | Reference, CPU s | cyscan, CPU s | Ratio |\n|---|---|---|---|---|---|")
    for p in filter(is_prime, (abelian_group(group).order for group in groups)):
        matrices = {r.number: np.array(r.configuration) for r in records if ((r.h11 or 0) - (r.h21 or 0)) % p == 0}
        (expected, slow), (found, fast) = timed(theirs, matrices, p), timed(ours, matrices, p)
        print(
            f"| Z{p} | {len(found)} | {found == expected} | {slow:.2f} | {fast:.2f} | {slow / fast:.1f} |", flush=True
        )


def classification(records: list[CicyRecord], groups: list[str], seconds: float | None) -> None:
    """Every free action up to equivalence, with smoothness and Hodge numbers."""
    with open(SHARED / "data" / "quotients" / "free_groups_by_cicy.csv") as file:
        table = {int(row["num"]): row["groups"].replace(" ", "").split(";") for row in csv.DictReader(file)}
    print("| Group | CICYs | Smooth actions | Singular actions | Undecided CICYs | Missing | Extra | CPU s |")
    print("|---|---|---|---|---|---|---|---|")
    for group in groups:
        start = time.process_time()
        searches = {record.number or 0: search_free_actions(record.configuration, group, seconds) for record in records}
        spent = time.process_time() - start
        verdicts = [(number, quotient.smooth) for number, search in searches.items() for quotient in search.quotients]
        smooth, singular = ([number for number, verdict in verdicts if verdict is kind] for kind in (True, False))
        undecided = [number for number, search in searches.items() if search.undecided]
        listed = {number for number, names in table.items() if group in names}
        missing, extra = sorted(listed - set(smooth)), sorted(set(smooth) - listed)
        cells = [group, len(set(smooth)), len(smooth), singular, undecided, missing, extra, f"{spent:.1f}"]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def batches(records: list[CicyRecord], groups: list[str]) -> None:
    """Verdicts on given actions, from the CICYs that have a free one. Free actions are the dearest to judge."""
    print("| Group | Actions | Verdicts per CPU second |\n|---|---|---|")
    for group in (name for name in groups if is_prime(abelian_group(name).order)):
        free = [a for record in records for a in enumerate_actions(record.configuration, group, screened=True)]
        matrices = {action.configuration.tobytes(): action.configuration for action in free}.values()
        others = [a for matrix in matrices for a in itertools.islice(enumerate_actions(matrix, group), 20)]
        others = list(itertools.compress(others, ~are_free(others)))
        for name, actions, expected in (("free", free, True), ("with fixed points", others, False)):
            batch = actions * (200_000 // len(actions))
            verdicts, spent = timed(are_free, batch)
            assert (verdicts == expected).all()
            print(f"| {group} | {len(actions)} {name}, repeated | {len(batch) / spent:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--groups", default="Z2,Z3,Z5,Z4,Z2xZ2,Z3xZ3")
    parser.add_argument("--list", choices=LISTS, default="original")
    parser.add_argument("--seconds", type=float, help="the limit for each CICY and group")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")
    if not SHARED.is_dir():
        sys.exit(f"skipped: this benchmark needs the CICY lists in {SHARED}")
    records = [
        record for record in read_cicy_list(SHARED / "data" / "cicy" / LISTS[options.list]) if not record.product
    ]
    groups = [abelian_group(name).name for name in options.groups.split(",")]
    search_free_actions([[5]], "Z5", seconds=60)  # so that no timing holds imports or compilation
    for part in options.parts or PARTS:
        print(f"\n{part}: {len(records)} CICYs of the {options.list} list, products left out\n")
        if part == "classification":
            classification(records, groups, options.seconds)
        else:
            (existence if part == "existence" else batches)(records, groups)


if __name__ == "__main__":
    main()
