"""Effective points per CPU second on one core, beside the baseline. Ours include the pilot runs."""

import baseline

import cyscan
from cyscan.timing import Stopwatch, one_thread

NAMES = "fermat_quintic random_quintic random_bicubic paper_bicubic random_tetraquadric paper_toric toric_blowup_p4"


def main() -> None:
    print(f"{'geometry':22}{'cyscan':>12}{'share':>8}{'baseline':>12}")
    for path in baseline.bench_files(*NAMES.split(), "random_p5_33"):
        manifold = cyscan.load_geometry(path)
        count, clock = 1_000_000 if len(manifold.degrees) == 1 else 100_000, Stopwatch()
        effective = cyscan.sample(manifold, count).effective_points
        line = f"{path.stem:22}{effective / clock.seconds:12,.0f}{effective / count:8.0%}"
        print(
            line + (f"{baseline.sampling_rate(manifold, count):12,.0f}" if len(manifold.degrees) == 1 else ""),
            flush=True,
        )


if __name__ == "__main__":
    cyscan.sample  # noqa: B018  (imported before the clock starts)
    with one_thread():
        main()
