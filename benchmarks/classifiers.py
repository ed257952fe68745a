"""The figures of docs/classifiers.md. DATA is a folder that `cyscan classify data` wrote, and MODEL one of `train`.

python benchmarks/classifiers.py accuracy DATA ... [--device cuda] [--processes N]
python benchmarks/classifiers.py inference DATA ... [--device cuda]
python benchmarks/classifiers.py screening MODEL ... --on GEOMETRY [--limit N] [--votes N]
"""

import argparse
import json
import multiprocessing
import resource
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from cyscan.classifiers.batches import Actions, unpadded
from cyscan.classifiers.classifier import SAMPLES, Classifier
from cyscan.classifiers.dataset import SPLITS, UNIFORM, Dataset
from cyscan.classifiers.encoding import fits
from cyscan.classifiers.evaluation import evaluate
from cyscan.classifiers.fitting import Fit
from cyscan.classifiers.settings import DEFAULTS, VOTES, Settings


def trained(device: str, job: tuple[Dataset, Settings]) -> dict[str, Any]:
    torch.set_num_threads(1)
    fit = Fit(*job, device=device)
    assert fit.train(lambda done: None), "it diverged"
    start, figures = time.process_time(), evaluate(fit.trained(), job[0])
    seconds = {"seconds": fit.seconds, "test_seconds": time.process_time() - start}
    return asdict(job[1]) | {"device": device} | seconds | figures


def accuracy(datasets: list[Dataset], device: str, processes: int) -> None:
    """A line of JSON for each group, model, split and seed, at the default settings."""
    jobs = [
        (data, Settings.of(data.group, model, split, seed))
        for seed in range(3)
        for split in SPLITS
        for model in DEFAULTS
        for data in datasets
        if seed == 0 or data.group == "Z2"
    ]
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        for figures in pool.imap_unordered(partial(trained, device), jobs):
            print(json.dumps(figures), flush=True)


def per_second(work: Callable[[], Any], count: int, device: str = "cpu") -> int:
    """After one call to warm up. On the CPU the seconds are the process's, and on a GPU the clock's."""
    clock = time.process_time if device == "cpu" else lambda: torch.cuda.synchronize() or time.perf_counter()
    work()
    start, calls = clock(), 0
    while clock() < start + 1:
        work()
        calls += 1
    return round(calls * count / (clock() - start))


def typical(data: Dataset, count: int) -> Actions:
    """Actions with fixed points on the listed matrix that has the median number of candidates."""
    listed = np.flatnonzero((data.depth == 0) & fits(data.configurations))
    matrix = listed[np.argsort(data.candidates[listed])[len(listed) // 2]]
    chosen = np.resize(np.flatnonzero((data.matrix == matrix) & (data.kinds == UNIFORM)), count)
    configuration = unpadded(data.configurations[matrix])
    own = (part[chosen, :, : configuration.sum() + configuration.shape[1]] for part in (data.images, data.phases))
    return Actions(data.group, configuration[None], *own)


@torch.no_grad()
def inference(data: Dataset, device: str) -> dict[str, Any]:
    """Samples a second, encoding and permuting included. Attention is trained, so that its two passes can differ."""
    size = SAMPLES[device]
    actions = typical(data, size)
    apart = replace(actions, configurations=actions.configurations.repeat(size, 0))
    mlp, _, own = (Classifier.untrained(Settings.of(data.group, model)).on(device) for model in DEFAULTS)
    (fit := Fit(data, Settings.of(data.group, "mha"), device=device)).train(lambda done: None)
    mha = fit.trained()
    rates: dict[str, Any] = {"group": data.group, "matrix": actions.configurations.shape[1:]}
    for model in (mlp, mha):
        name, function, few = model.settings.model, model.network.frozen(), actions[: size // 8]
        rates[f"{name} voting"] = per_second(partial(model.vote, few, early=False), len(few) * VOTES, device)
        rates[f"{name} unshared"] = per_second(lambda f=function, m=model: f(m.inputs(apart)), size, device)
    few = apart[: size // 64]
    rates["mha plain"] = per_second(lambda: mha.network.plain(mha.inputs(few)), len(few), device)
    inputs = mha.inputs(few)
    rates["mha difference"] = float((mha.network.plain(inputs) - mha.network.frozen()(inputs)).abs().max())
    rates["equivariant"] = per_second(partial(own.vote, actions), size, device)
    if device == "cpu":
        from cyscan.classifiers.candidates import exactly_free
        from cyscan.quotients.freeness import freeness

        rates["exact, in bulk"] = per_second(partial(exactly_free, actions), size)
        rates["exact, one by one"] = per_second(lambda: [freeness(actions.action(k)) for k in range(64)], 64)
    return rates


def screening(folder: str, geometry: str, limit: int, votes: int) -> dict[str, Any]:
    """One matrix through a classifier, beside the exact search. The peak memory is noted after each tenth."""
    from cyscan import load_geometry
    from cyscan.classifiers.candidates import Candidates
    from cyscan.classifiers.collecting import has_free_action
    from cyscan.classifiers.screening import Screen
    from cyscan.quotients.enumeration import enumerate_actions
    from cyscan.quotients.freeness import freeness
    from cyscan.store.classifiers import load_classifier

    classifier, matrix = load_classifier(folder), load_geometry(geometry).configuration
    group, seen, peaks, vote = classifier.settings.group, [0], {}, Classifier.vote
    screen, total = Screen(classifier, votes, 0.5, True, False, limit, "cpu"), Candidates(matrix, group).estimate()
    has_free_action(matrix.tolist(), group), screen([[2], [2], [2], [2]])  # to load the kernels

    def watched(self: Classifier, actions: Actions, *options: Any) -> Any:
        seen[0] += len(actions)
        peaks[10 * seen[0] // total] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        return vote(self, actions, *options)

    Classifier.vote, start = watched, time.process_time()
    found = screen(matrix)
    Classifier.vote, middle = vote, time.process_time()
    classes = sum(bool(freeness(action).free) for action in enumerate_actions(matrix, group, screened=True))
    seconds = {"screen_seconds": middle - start, "exact_seconds": time.process_time() - middle}
    about = {"model": classifier.settings.model, "exact_classes": classes, "peak_megabytes": list(peaks.values())}
    return found | {"actions": None} | about | seconds


if __name__ == "__main__":
    from cyscan.store.classifiers import load_dataset

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "inference", "screening"])
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--on", default="cicy:6947")
    for option, default in (("--processes", 1), ("--limit", 10**8), ("--votes", VOTES)):
        parser.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.what == "accuracy":
        accuracy(list(map(load_dataset, given.folders)), given.device, given.processes)
    for folder in given.folders * (given.what == "inference"):
        print(json.dumps(inference(load_dataset(folder), given.device)), flush=True)
    for folder in given.folders * (given.what == "screening"):
        print(json.dumps(screening(folder, given.on, given.limit, given.votes)), flush=True)
