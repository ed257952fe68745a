"""Summarise studies of the check jobs: statuses, residuals, the scatter of the volume ratios, and sigma.

usage: summary.py STUDY ...
"""

import sys

from scipy import stats

import cyscan


def main() -> None:
    for folder in sys.argv[1:]:
        study = cyscan.open_study(folder)
        table = study.table()
        print(f"{study.name}: {study.counts()}" + " (not finished)" * (not study.complete))
        for row in table[table.status != "ok"].itertuples():
            print(f"  {row.source}: {row.status}: {row.reason}")
        table = table[table.status == "ok"]
        if "volume_ratio" in table:
            scores = (table.volume_ratio - 1) / table.volume_ratio_err
            print(f"  (volume_ratio - 1) / error: mean {scores.mean():.2f}, deviation {scores.std():.2f}, ", end="")
            print(f"largest {scores.abs().max():.1f}, Kolmogorov-Smirnov p {stats.kstest(scores, 'norm').pvalue:.2f}")
            rates = table.effective_points / table.sample_cpu_seconds
            print(f"  largest residual {table.max_residual.max():.1e}; median rate {rates.median():,.0f} a second")
        if "sigma" in table:
            print(
                f"  sigma: median {table.sigma.median():.4f}, from {table.sigma.min():.4f} to {table.sigma.max():.4f}"
            )
            print(f"  sigma / sigma_reference: median {(table.sigma / table.sigma_reference).median():.3f}")
            print(f"  fit_cpu_seconds: largest {table.fit_cpu_seconds.max():.1f}; damped {(table.damping < 1).sum()}")


if __name__ == "__main__":
    main()
