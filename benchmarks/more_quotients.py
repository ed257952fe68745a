"""A Markdown table of the smooth free quotients in some studies for which Braun's table has none with that group.

usage: more_quotients.py STUDY ...
"""

import csv
import json
import sys
from collections import defaultdict

import baseline

import cyscan


def main() -> None:
    with (baseline.SHARED / "data/quotients/free_groups_by_cicy.csv").open() as file:
        known = {int(row["num"]): row["groups"].replace(" ", "").split(";") for row in csv.DictReader(file)}
    found: dict[tuple[int, str], dict[tuple[int, int], str]] = defaultdict(dict)
    for folder in sys.argv[1:]:
        study = cyscan.open_study(folder)
        rows, actions = study.table(), study.table("quotients", where="smooth")
        actions = actions[actions.h11.notna()]  # not on products
        undecided = rows[rows.undecided.notna() & rows.h11.notna()]
        print(f"{study.name}: {study.counts()}, CICYs {rows.cicy.min()} to {rows.cicy.max()}")
        print(
            f"  undecided in part, products aside: {len(undecided)} matrices of {sorted(set(map(int, undecided.cicy)))}"
        )
        for row in actions.itertuples():
            if row.group not in (*known.get(row.cicy, ()), "Z4xZ2"):  # the table leaves that group out everywhere
                listed = row.source.startswith("favourable")
                geometry = row.source if listed else f"'{json.dumps(row.configuration, separators=(',', ':'))}'"
                found[row.cicy, row.group].setdefault((int(row.h11), int(row.h21)), geometry)
    print("\n| CICY | Group | h11, h21 of X/G | Command |\n|---|---|---|---|")
    for (cicy, group), quotients in sorted(found.items()):
        for (h11, h21), geometry in sorted(quotients.items()):
            print(f"| {cicy} | {group} | {h11}, {h21} | `cyscan quotients {geometry} --group {group}` |")


if __name__ == "__main__":
    main()
