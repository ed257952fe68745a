"""Data sets, training, and the figures of a test."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from models.test_ray_train import Threads
from scan.scanning import command, refusal
from scipy.stats import binomtest

from cyscan.classifiers import fitting
from cyscan.classifiers.candidates import exactly_free
from cyscan.classifiers.classifier import Votes
from cyscan.classifiers.dataset import FREE, UNIFORM, Dataset
from cyscan.classifiers.evaluation import evaluate, rate
from cyscan.classifiers.fitting import Fit
from cyscan.classifiers.settings import Settings
from cyscan.geometry.canonical import canonical_form
from cyscan.metrics.team import ALONE
from cyscan.quotients.freeness import freeness
from cyscan.scan.training import trainers
from cyscan.scan.training.classify import train_classifier
from cyscan.store.classifiers import load_classifier, load_dataset


@pytest.fixture(scope="module")
def data(trained):
    return load_dataset(trained.out)


def test_the_labels_are_the_exact_verdicts(data):
    chosen = np.union1d(np.flatnonzero(data.kinds == FREE)[::4], np.arange(0, len(data.kinds), 150))
    actions = data.actions(chosen)
    verdicts = [freeness(actions.action(k).checked()).free for k in range(len(actions))]
    assert verdicts == (data.kinds[chosen] == FREE).tolist()
    assert set(data.kinds[chosen]) == {0, 1, 2}


def test_no_cicy_matrix_or_hodge_pair_is_on_two_sides(data, trained):
    firsts = data.actions(np.unique(data.matrix, return_index=True)[1])
    assert len({canonical_form(firsts.action(k).configuration) for k in range(len(firsts))}) == len(firsts)
    for split, keys in (("size", data.cicy), ("hodge", data.cicy), ("hodge", data.hodge @ [1000, 1])):
        sides = data.sides(split)
        assert set(sides) == {0, 1, 2}
        assert len(set(zip(keys, sides))) == len(set(keys))
    assert len(set(data.cicy)) == trained.cicys > len(set(data.hodge @ [1000, 1]))


@pytest.mark.parametrize("pooled", [False, True])
def test_the_papers_sets_are_balanced(data, pooled):
    chosen = data.balanced(data.depth == 0, pooled)
    free, others = (data.matrix[chosen[data.kinds[chosen] == kind]] for kind in (FREE, UNIFORM))
    assert len(free) == len(others) == len(chosen) / 2 == data.summary()["listed_free_actions"]
    assert data.candidates[others].mean() > data.candidates[free].mean() if pooled else (free == others).all()


def test_intervals_count_cicys_and_not_actions():
    """With one action per CICY it is Clopper and Pearson's. Copies of an action add nothing."""
    for right in (17, 20):
        values, exact = 1.0 * (np.arange(20) < right), binomtest(right, 20).proportion_ci()
        for copies in (1, 50):
            found = rate(values.repeat(copies), np.ones(20 * copies), np.arange(20).repeat(copies))
            assert found == pytest.approx((right / 20, exact.low, exact.high), abs=0.01 if copies == 1 else 0.03)


def test_intervals_keep_their_level_with_three_cicys():
    """Three CICYs measure their own scatter badly. That takes Student's t."""
    rng, clusters = np.random.default_rng(0), np.arange(3).repeat(200)
    draws = (rng.random(600) < rng.beta(8, 2, 3)[clusters] for _ in range(400))
    intervals = [rate(1.0 * values, np.ones(600), clusters)[1:] for values in draws]
    assert np.mean([low < 0.8 < high for low, high in intervals]) > 0.92


def test_the_figures_of_an_oracle_and_of_a_model_that_keeps_everything(data):
    def figures(keep):
        vote = lambda actions, early: Votes(keep(actions), keep(actions), None)  # noqa: E731
        return evaluate(SimpleNamespace(settings=SimpleNamespace(split="hodge"), invariant=True, vote=vote), data)

    oracle, lax = figures(exactly_free), figures(lambda actions: np.ones(len(actions)))
    for name in ("test_accuracy", "matched_voting_accuracy", "recall", "precision", "near_misses_discarded"):
        assert oracle[name] == 1
    assert oracle["discarded"] == pytest.approx(1 - oracle["free_share"])
    assert (lax["test_accuracy"], lax["recall"], lax["discarded"]) == (pytest.approx(0.5), 1, 0)
    assert lax["precision"] == pytest.approx(lax["free_share"])
    assert lax["pooled_precision"] == pytest.approx(lax["pooled_free_share"])
    assert lax["pooled_free_share"] < lax["free_share"] < 0.05


def test_it_learns_and_the_stored_model_gives_the_same_figures(trained, data):
    assert trained.report["split"] == "hodge"  # generated matrices repeat manifolds
    assert trained.report["recall"] == 1
    assert trained.report["discarded"] > 0.9
    again = evaluate(load_classifier(trained.out), data)
    assert again == {name: trained.report[name] for name in again}
    assert json.loads(command(*trained.arguments).out) == trained.report
    assert "seed was 0" in refusal(*trained.arguments, "--seed", 1)


@pytest.mark.parametrize("model", ["mlp", "mha", "equivariant"])
def test_each_model_learns_from_the_training_side_alone_in_mixed_precision(data, model, monkeypatch):
    """The CPU's bfloat16 stands in for a GPU's."""
    autocast, drawn, actions = torch.autocast, [], Dataset.actions
    monkeypatch.setattr(torch, "autocast", lambda device, dtype, enabled: autocast(device, dtype))
    monkeypatch.setattr(Dataset, "actions", lambda self, chosen: drawn.append(chosen) or actions(self, chosen))
    monkeypatch.setattr(fitting, "VALIDATIONS", 1)
    fit = Fit(data, Settings.of("Z2", model, "hodge", steps=100, batch=32))
    assert fit.train(lambda done: None)
    learnt, validated = (data.matrix[np.concatenate(part)] for part in (drawn[:-8], drawn[-8:]))
    assert (set(data.sides("hodge")[learnt]), set(data.sides("hodge")[validated])) == ({0}, {1})
    assert data.depth[learnt].max() == 1 < data.depth.max()
    assert fit.curves()["validation_accuracy"][-1][1] > 0.8


def test_mlflow_has_the_curves_the_confusion_matrices_and_the_model(trained, data):
    (run,) = json.loads(command("runs", trained.out, "--json").out)
    assert run["metrics"]["voting_accuracy"] == trained.report["voting_accuracy"]
    assert {"train_loss", "train_accuracy", "validation_accuracy"} <= set(run["metrics"])
    assert (run["params"]["data_set.fingerprint"], run["params"]["encoding.name"]) == (data.fingerprint, "cycle graphs")
    (confusion,) = (trained.out / "mlflow-artifacts").rglob("confusion.json")
    assert json.loads(confusion.read_text())["confusion"] == trained.report["confusion"]
    assert load_classifier(confusion.parents[1]).report == trained.report


def test_an_interrupted_training_resumes_to_the_same_weights(trained, data, tmp_path, monkeypatch):
    def interrupt(done):
        if done > 0.4:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainers, "training_run", lambda store: nullcontext(lambda *numbers, **others: None))
    monkeypatch.setattr("cyscan.classifiers.evaluation.evaluate", lambda *arguments: {})
    options = {"steps": 20, "batch": 16, "width": 16, "split": "hodge"}
    where = {"out": tmp_path, "data": trained.out, "checkpoint_steps": 5, "device": "cpu"}
    with pytest.raises(KeyboardInterrupt):
        train_classifier("Z2", "mlp", watch=interrupt, **where, **options)
    resumed, whole = train_classifier("Z2", "mlp", **where, **options), Fit(data, Settings.of("Z2", "mlp", **options))
    whole.train(lambda done: None)
    assert resumed.report["resumed_at"] == [10]
    torch.testing.assert_close(resumed.network.state_dict(), whole.trained().network.state_dict())


def test_two_workers_have_the_gradient_of_one(data):
    def gradients(fit):
        return fit.training.objective.gradients(3)

    settings, board, barrier = Settings.of("Z2", "equivariant", batch=15), [None, None], threading.Barrier(2)
    alone, *team = (Fit(data, settings, team) for team in (ALONE, *(Threads(k, board, barrier) for k in (0, 1))))
    with ThreadPoolExecutor(2) as pool:
        for own in pool.map(gradients, team):
            torch.testing.assert_close(own, gradients(alone))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--group", "Z5"], "cover the groups Z2, Z3, Z4, Z2xZ2"),
        (["--group", "Z2", "--model", "mpl"], "did you mean 'mlp'"),
        (["--group", "Z2", "--steps", "0"], "steps must be a whole number from 1"),
        (["--group", "Z2", "--workers", "9999", "--device", "cpu"], "9999 workers need 9999 cores"),
        (["--group", "Z3", "--data", "DATA"], "a data set for Z2, not for Z3"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(trained, tmp_path, arguments, message):
    arguments = [trained.out if word == "DATA" else word for word in arguments]
    assert message in refusal("classify", "train", *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
