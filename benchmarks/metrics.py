"""sigma against CPU time on one core, beside the baseline.

usage: metrics.py [--seconds 10,30] [GEOMETRY ...]

Our seconds cover sampling, inputs and training. The baseline trains for as long, and its data come on top.
"""

import argparse

import baseline

import cyscan
from cyscan.metrics.fit import fit_metric
from cyscan.timing import one_thread


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("geometries", nargs="*")
    parser.add_argument("--seconds", default="10,30")
    arguments = parser.parse_args()
    defaults = baseline.bench_files("random_quintic", "random_bicubic", "paper_toric")
    print(f"{'geometry':22}{'seconds':>8}{'cyscan':>9}{'steps':>7}{'baseline':>10}{'its data':>10}")
    for manifold in map(cyscan.load_geometry, arguments.geometries or defaults):
        for seconds in map(float, arguments.seconds.split(",")):
            report = fit_metric(manifold, seconds=seconds).report
            sigma, data = baseline.sigma_after(manifold, seconds)
            ours = f"{report['fit_cpu_seconds']:8.1f}{report['sigma']:9.4f}{report['steps']:7}"
            print(f"{manifold.name:22}{ours}{sigma:10.4f}{data:8.1f} s", flush=True)


if __name__ == "__main__":
    with one_thread():
        main()
