"""The smooth free quotients for which Braun's table has none with that group on that CICY, as a Markdown table.

    python benchmarks/more_quotients.py [--depth 1] [--first 1] [--last 7890] [--seconds 1]

It searches each CICY's favourable matrix, and the representations of its original one, in one process. Unlike a scan,
it tests smoothness only where that could add a row. It reads the lists and the table from ../shared.
"""

import argparse
import csv
import json
import sys
import time
from collections import Counter, defaultdict

import baseline

from cyscan.catalogs.cicy_lists import CicyRecord, read_cicy_list
from cyscan.geometry.canonical import Matrix, canonical_form
from cyscan.geometry.splitting import representations
from cyscan.quotients.budget import Budget
from cyscan.quotients.groups import MAX_ORDER, groups_of_order, is_prime, named_group
from cyscan.quotients.hodge import quotient_hodge_numbers
from cyscan.quotients.indices import euler_allows
from cyscan.quotients.search import allowed_groups, free_by_group, search_free_actions
from cyscan.quotients.smoothness import smoothness

DATA = baseline.SHARED / "data"
GROUPS = [group for order in range(2, MAX_ORDER + 1) for group in groups_of_order(order)]
LEFT_OUT = "Z4xZ2"  # our copy of the table omits it everywhere


def search(record: CicyRecord, matrices: dict[Matrix, str], known: list[str], seconds: float) -> list[str]:
    """Print the rows of one CICY, and return the groups that could have had another."""
    rows: dict[tuple[str, int | None, int | None], str] = {}
    open_rows, open_groups = set(), set()
    listed = {*known, LEFT_OUT}
    # A listed group of prime order is searched too: where it has no free action, no larger one has.
    wanted = [
        g for g in GROUPS if euler_allows(record.euler, [g]) and (g not in listed or is_prime(named_group(g).order))
    ]
    for matrix, geometry in matrices.items():
        groups = wanted if record.euler else [group for group in allowed_groups(matrix) if group in wanted]
        for group, found, gap in list(free_by_group(matrix, groups, Budget(seconds))):
            if group in listed:
                continue
            open_groups |= {group} if gap else set()
            for action, _ in found:
                numbers = quotient_hodge_numbers(action)
                if (row := (group, numbers.h11, numbers.h21)) not in rows:
                    smooth = smoothness(action, Budget(10 * seconds)).smooth
                    if smooth:
                        rows[row] = geometry
                    elif smooth is None:
                        open_rows.add(row)
    for (group, h11, h21), geometry in sorted(rows.items()):
        print(
            f"| {record.number} | {group} | {h11}, {h21} | `cyscan quotients {geometry} --group {group}` |", flush=True
        )
    return sorted(open_groups | {group for group, _, _ in open_rows - set(rows)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--depth", type=int, default=1)
    parser.add_argument("--first", type=int, default=1)
    parser.add_argument("--last", type=int, default=7890)
    parser.add_argument(
        "--seconds", type=float, default=1, help="for each matrix; ten times that for a smoothness test"
    )
    options = parser.parse_args()
    known: dict[int, list[str]] = defaultdict(list)
    with (DATA / "quotients/free_groups_by_cicy.csv").open() as file:
        known |= {int(row["num"]): row["groups"].replace(" ", "").split(";") for row in csv.DictReader(file)}
    favourable = {record.number: record.configuration for record in read_cicy_list(DATA / "cicy/cicy3f.json.gz")}
    search_free_actions([[5]], "Z5", seconds=60)  # so that no limit is spent on compilation
    tally, undecided = Counter[str](), {}
    print("| CICY | Group | h11, h21 of X/G | Command |\n|---|---|---|---|")
    for record in read_cicy_list(DATA / "cicy/cicylist.txt.gz"):
        if record.product or not record.number or not options.first <= record.number <= options.last:
            continue
        matrices = {canonical_form(record.configuration): f"cicy:{record.number}"}
        matrices.setdefault(canonical_form(favourable[record.number]), f"favourable-cicy:{record.number}")
        for form in representations(record.configuration, options.depth):
            if form.depth:
                matrices.setdefault(form.configuration, f"'{json.dumps(form.configuration, separators=(',', ':'))}'")
        tally.update(cicys=1, matrices=len(matrices))
        if groups := search(record, matrices, known[record.number], options.seconds):
            undecided[record.number] = groups
            print(f"{record.number}: undecided in part for {', '.join(groups)}", file=sys.stderr)
    print(f"\n{dict(tally)} in {time.process_time():.0f} CPU seconds\nundecided in part: {undecided}")


if __name__ == "__main__":
    main()
