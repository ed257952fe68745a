"""A classifier under Ray Train, on data that actors build."""

import pytest
from cluster.hosts import LAPTOP
from cluster.scans import answer

from cyscan.store.classifiers import load_classifier


def test_two_workers_train_the_model_of_one_process():
    arguments = ["classify", "train", "--group", "Z2", "--source", "generated", "--cicys", 12, "--split", "hodge"]
    arguments += ["--steps", 10, "--checkpoint-steps", 5, "--device", "cpu"]
    folders = {workers: LAPTOP / f"classifier-{workers}" for workers in (1, 2)}
    one, two = (answer(*arguments, "--workers", workers, "--out", out) for workers, out in folders.items())
    assert one["data_set"] == two["data_set"]
    alone, together = (load_classifier(out).arrays() for out in folders.values())
    for name, values in alone.items():
        assert together[name] == pytest.approx(values, abs=1e-4), name
