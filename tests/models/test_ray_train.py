"""One run on two workers, of which one is killed on the way."""

import ipaddress
import json
import select
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from scan.scanning import PATIENCE, command, python, refusal, wait_until

import cyscan
from cyscan.metrics.attempts import NetworkAttempt, Recipe
from cyscan.metrics.budget import FitOptions
from cyscan.metrics.objective import PhiObjective
from cyscan.metrics.replay import drawn
from cyscan.metrics.team import Team
from cyscan.metrics.training import Training
from cyscan.scan.cluster.session import local_cores
from cyscan.scan.training.train import worker_attempt
from cyscan.scan.training.trainers import Trainer
from cyscan.store.metrics import load_state, save_state

INTERVAL = 5
OPTIONS = {"steps": 150, "optimiser": "sgd", "learning_rate": 2e-6, "batch": 32, "width": 16, "strict": False}


def recipe(**options):
    manifold = cyscan.load_geometry("quintic")
    return Recipe(manifold, manifold.kahler_class(), FitOptions(**options), 0, 0)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if local_cores() < 2:
        pytest.skip("two workers need two cores")
    out = tmp_path_factory.mktemp("train") / "out"
    progress, hosts = out / "training" / "progress-0.json", set()
    arguments = ["metric", "quintic", "--workers", 2, "--device", "cpu", "--points", 5000, "--out", out, "--json"]
    arguments += [f"-o{name}={json.dumps(value)}" for name, value in {**OPTIONS, "checkpoint_steps": INTERVAL}.items()]

    def step():
        return json.loads(progress.read_text())["step"] if progress.exists() else 0

    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as dashboard:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("RAY_API_SERVER_ADDRESS", f"http://127.0.0.1:{dashboard.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1")
        with python("-m", "cyscan", *arguments, cwd=out.parent) as process:
            wait_until(lambda: step() >= 2 * INTERVAL or process.poll() is not None)
            family = [process, *process.children(recursive=True)]
            workers = [member for member in family if "RayTrainWorker" in command_line(member)]
            assert len(workers) == 2, process.communicate()[1] if process.poll() is not None else workers
            workers[1].suspend()  # the other waits for it, so the run stands still while it is looked at
            for member in family:
                with suppress(psutil.Error):
                    hosts |= {end.ip for found in member.net_connections() for end in (found.laddr, found.raddr) if end}
            saved = step()
            workers[1].kill()
            printed, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, errors
        report, asked = json.loads(printed), select.select([dashboard], [], [], 0)[0]
        yield SimpleNamespace(out=out, arguments=arguments, report=report, saved=saved, hosts=hosts, asked=asked)


def command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def test_a_death_loses_no_more_than_one_checkpoint_interval(run):
    """The checkpoint after `saved` is announced before any step beyond it is taken."""
    (resumed,) = run.report["resumed_at"]
    assert resumed in (run.saved, run.saved + INTERVAL)
    assert run.report["steps"] == OPTIONS["steps"]


class Threads(Team):
    """A member of a team of two threads."""

    size = 2

    def __init__(self, rank, board, barrier):
        self.rank, self.board, self.barrier = rank, board, barrier

    def add_up(self, tensors):
        self.board[self.rank] = [tensor.clone() for tensor in tensors]
        self.barrier.wait(PATIENCE)
        for tensor, one, two in zip(tensors, *self.board):
            tensor.copy_(one + two)
        self.barrier.wait(PATIENCE)


def in_two_threads(work):
    board, barrier = [None, None], threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, [Threads(rank, board, barrier) for rank in (0, 1)]))


class Joined:
    """For one worker: each batch is the two workers' batches, one after the other."""

    team = Team()

    def __init__(self, attempts):
        self.replays = [attempt.training.objective.replay for attempt in attempts]
        self.inputs = self.replays[0].inputs

    def draw(self, count):
        self.batches = [replay.draw(count // 2) for replay in self.replays]
        for name in ("jets", "log_eta", "weight"):
            setattr(self, name, np.concatenate([getattr(r, name)[b] for r, b in zip(self.replays, self.batches)]))
        return np.arange(count)

    def review(self, batch, residuals, shortfalls):
        for replay, *own in zip(self.replays, self.batches, np.split(residuals, 2), np.split(shortfalls, 2)):
            replay.review(*own)


def test_two_workers_take_the_steps_of_one_with_the_joined_batch(run):
    plan, (resumed,) = recipe(**OPTIONS), run.report["resumed_at"]
    first, second = (
        in_two_threads(lambda team, step=step: worker_attempt(plan, run.out / "training" / "points", team, "cpu", step))
        for step in (0, resumed)
    )
    network, objective = first[0].metric.network, PhiObjective(first[0].metric.network, Joined(first), 64)
    training = Training(objective, "sgd")
    training.after_step = lambda: training.steps == resumed and setattr(objective, "replay", Joined(second))
    assert training.run(first[0].rate, lambda: training.steps / OPTIONS["steps"], 0, 1, lambda done: None)
    trained = cyscan.load_metric(run.out).network
    assert run.report["damping"] == 1
    assert trained.last.abs().max() > 0.01
    for one, two in zip(network.parameters(), trained.parameters(), strict=True):
        torch.testing.assert_close(one, two, rtol=1e-5, atol=1e-6)


def test_nothing_listens_or_connects_beyond_loopback(run):
    addresses = [ipaddress.ip_address(host) for host in run.hosts]
    assert addresses
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses), addresses


def test_a_private_ray_asks_no_dashboard_about_its_controller(run):
    """That of the user's cluster would call it dead, and a wait for its own would take 12 s."""
    assert not run.asked


def test_mlflow_has_the_run_with_its_curve(run):
    (found,) = json.loads(command("runs", run.out, "--json").out)
    assert (found["status"], found["metrics"]["sigma"]) == ("FINISHED", run.report["sigma"])
    assert found["metrics"]["train_sigma"] == cyscan.load_metric(run.out).curve[-1, 1]


def test_the_same_command_gives_the_stored_metric_and_another_is_refused(run):
    assert json.loads(command(*run.arguments).out) == run.report
    assert "other settings" in refusal(*run.arguments, "--seed", 1)


def test_the_papers_losses_add_up_over_workers_too():
    """The class loss is no sum over points, so each worker must know the whole integral."""
    plan = recipe(model="additive", width=16, batch=16, class_batch=256, initial_scale=0.1)
    z, weight = next(drawn(plan.manifold, 0, "test"))

    def gradients(team, rows):
        fit = NetworkAttempt(plan, team, iter([]))
        sites = fit.losses.prepared(z[rows], weight[rows], ["kahler_class"], None)
        fit.training.objective._large = iter([sites])
        return fit.training.objective.gradients(plan.settings.cycle[0])

    parts = in_two_threads(lambda team: gradients(team, slice(100 * team.rank, 100 + 156 * team.rank)))
    for whole, one, two in zip(gradients(Team(), slice(256)), *parts, strict=True):
        assert whole.abs().max() > 0
        torch.testing.assert_close(one, whole)
        torch.testing.assert_close(two, whole)


@pytest.mark.parametrize("optimiser", ["soap", "adam", "sgd"])
def test_a_checkpoint_holds_all_of_the_optimiser(tmp_path, optimiser):
    one, two = (NetworkAttempt(recipe(steps=10, optimiser=optimiser, width=16)) for _ in range(2))
    one.train(lambda done: None)
    save_state(one.state(), tmp_path)
    two.restore(load_state(tmp_path))
    gradients = one.training.objective.gradients(10)
    for fit in (one, two):
        fit.training.optimiser.step(gradients, 0.01)
    torch.testing.assert_close(one.training.objective.parameters, two.training.objective.parameters)


def test_cores_that_earlier_work_has_just_given_back_are_free(monkeypatch):
    """Ray reports them only at the second look."""
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("ray.cluster_resources", lambda: {"CPU": 2})
    monkeypatch.setattr("ray.available_resources", mock.Mock(side_effect=[{}, *[{"CPU": 2}] * 2]))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with Trainer(None, 2, None, "cpu", 1, print).running():
        pass
    with pytest.raises(cyscan.InputError, match="the cluster has 2 free"):
        Trainer(None, 3, None, "cpu", 1, print).running().__enter__()


def test_a_stopped_training_has_done_logging_before_its_run_is_ended(monkeypatch):
    trainer, logging, logged = Trainer(None, 1, None, "cpu", 1, print), threading.Event(), []

    def follow(_):
        logging.set()
        time.sleep(0.2)
        logged.append(True)

    def fit():
        logging.wait(PATIENCE)
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_follow", follow)
    monkeypatch.setattr(trainer, "_torch_trainer", lambda *_: SimpleNamespace(fit=fit))
    with pytest.raises(KeyboardInterrupt):
        trainer._on_workers(None)
    assert logged
