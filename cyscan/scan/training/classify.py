"""Build data sets, train classifiers and screen geometries: in this process, or on Ray with several workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyscan.catalogs.documents import validate
from cyscan.catalogs.load import load_geometry
from cyscan.classifiers.batches import group_name
from cyscan.classifiers.collecting import SOURCES, collect, installed_source
from cyscan.classifiers.dataset import Dataset
from cyscan.classifiers.settings import Settings, check_choice, check_count
from cyscan.errors import CyscanError, InputError, OutOfScope, located
from cyscan.geometry.splitting import representations
from cyscan.plain import json_text
from cyscan.quotients.budget import Undecided
from cyscan.scan.builtin.screen import COUNTS, ScreenOptions, classifier_inputs, loaded_screen
from cyscan.scan.cluster.actors import on_actors
from cyscan.store.classifiers import DATA, MODEL, load_classifier, load_dataset, write_classifier, write_dataset
from cyscan.timing import one_thread

if TYPE_CHECKING:
    from cyscan.classifiers.classifier import Classifier
    from cyscan.classifiers.fitting import Fit
    from cyscan.classifiers.screening import Screen

CHECKPOINT_STEPS = 500
MAX_WORKERS = 10_000
CICYS_AHEAD = 64  # per actor: most have no free action and take a millisecond, and a few take seconds
TEST_FIGURES = ("test_accuracy", "voting_accuracy", "recall", "precision")

Folder = str | os.PathLike[str]


def build_dataset(
    group: str, source: str | None = None, cicys: int | None = None, workers: int = 1, address: str | None = None
) -> Dataset:
    """The data on up to `cicys` CICYs, by default from the fullest source installed. `workers` does not change it."""
    group, source = group_name(group), _source(source, cicys)
    check_count("workers", workers, 1, MAX_WORKERS)
    with ExitStack() as stack:

        def spread(function: Any, items: Any) -> Iterator[Any]:
            return stack.enter_context(closing(on_actors(function, items, workers, address, CICYS_AHEAD)))

        return collect(group, source, cicys, spread if workers > 1 or address else map)


def _source(source: str | None, cicys: int | None) -> str:
    check_choice("source", source := source or installed_source(), SOURCES)
    if cicys is not None:
        check_count("cicys", cicys, 1, 10**6)
    return source


def train_classifier(
    group: str,
    model: str = "equivariant",
    *,
    out: Folder | None = None,
    data: Folder | None = None,
    source: str | None = None,
    cicys: int | None = None,
    split: str | None = None,
    workers: int = 1,
    address: str | None = None,
    device: str | None = None,
    checkpoint_steps: int = CHECKPOINT_STEPS,
    watch: Callable[[float], None] = lambda done: None,
    **options: Any,
) -> "Classifier":
    """A classifier, with its figures on the test CICYs in `report`. The options are those of `Settings.of`.

    It trains on the data set in the folder `data`, or builds one. `out` receives that, the checkpoints, MLflow's
    database and at last the model; every node must see it, and the same call resumes it. Generated matrices repeat
    manifolds often, so their default `split` is by Hodge pair; that of the lists is the paper's.
    """
    from cyscan.classifiers.evaluation import evaluate
    from cyscan.metrics.team import ALONE
    from cyscan.scan.training.trainers import Trainer

    if data is not None and (source or cicys):
        raise InputError("give either a stored data set, or the source and the number of CICYs for a new one")
    given = None if data is None else load_dataset(data)
    source = given.origin["source"] if given else _source(source, cicys)
    settings = Settings.of(group, model, split or ("hodge" if source == "generated" else "size"), **options)
    check_choice("device", device or "cpu", ("cpu", "cuda"))
    trainer = Trainer(out, workers, address, device, checkpoint_steps, watch, on_ray=workers != 1 or bool(address))
    if settings.batch < 2 * workers:
        raise InputError(f"{workers} workers need a batch of at least {2 * workers}")
    if given:
        if given.group != settings.group:
            raise InputError(f"{data} is a data set for {given.group}, not for {settings.group}")
        given.sides(settings.split)
    wanted: dict[str, Any] = {"data": given.fingerprint} if given else {"source": source, "cicys": cicys}
    with trainer.folder(f"{settings.group} {model}", asdict(settings) | wanted, "") as store:
        if (store.path / MODEL).exists():
            return load_classifier(store.path)
        with trainer.running():
            if not (store.path / DATA).exists():
                built = given or build_dataset(group, source, cicys, workers, address)
                with store.publishing(store.path / DATA) as draft:
                    write_dataset(built, draft)
            dataset = load_dataset(store.path)
            dataset.sides(settings.split)
            trainer.log(parameters={"data_set": dataset.summary()})
            if (state := trainer.fit(partial(_start, store.path, settings))) is None:
                raise CyscanError("the training diverged; lower the learning rate, and name another folder")
            fit = _start(store.path, settings, ALONE, "cuda" if trainer.gpus and not trainer.on_ray else "cpu", state)
            with one_thread():
                classifier = fit.trained()
                figures = evaluate(classifier, dataset) | {"fit_cpu_seconds": fit.seconds * workers}
            classifier.report = figures | {"split": settings.split, "resumed_at": trainer.resumed_at}
            classifier.report["data_set"] = dataset.summary()
            confusions = store.path / "training" / "confusion.json"
            confusions.write_text(json_text({name: figures[name] for name in figures if "confusion" in name}))
            with store.publishing(store.path / MODEL) as draft:
                write_classifier(classifier, draft)
            trainer.log(
                {name: value for name, value in figures.items() if not isinstance(value, list)},
                parameters={"encoding": classifier.encoding},
                artifacts={"model": store.path / MODEL, "figures": confusions},
            )
    return load_classifier(store.path) if out else classifier.on("cpu")


def _start(folder: Path, settings: Settings, team: Any, device: str, state: Any) -> "Fit":
    from cyscan.classifiers.fitting import Fit

    fit = Fit(load_dataset(folder), settings, team, device)
    if state:
        fit.restore(state)
    return fit


def predict(
    classifier: Folder,
    geometries: Sequence[Any],
    depth: int = 0,
    workers: int = 1,
    address: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Screen each geometry and its representations within `depth`. The options are those of the stage `screen`.

    Gives the counts in all and for each of the `matrices`, beside the figures that the classifier reached in its test.
    """
    check_count("workers", workers, 1, MAX_WORKERS)
    checked = validate(ScreenOptions, {"classifier": os.fspath(classifier), **options}).model_dump()
    screen = loaded_screen(Path.cwd(), **checked | classifier_inputs(checked, Path.cwd()))
    streams = []
    for geometry in geometries:
        manifold = load_geometry(geometry)
        with located(manifold.name or geometry):
            streams.append((manifold.name, representations(manifold, depth)))
    forms = ({"source": name, "depth": f.depth, "configuration": f.configuration} for name, own in streams for f in own)
    if workers > 1 or address:
        rows = list(on_actors(_Rows(screen), forms, workers, address, gpus=screen.device == "cuda"))
    else:
        rows = list(map(_Rows(screen), forms))
    if not (done := [row for row in rows if row["status"] == "ok"]):
        raise InputError(f"{rows[0]['source']}: {rows[0]['reason']}" if rows else "give a geometry")
    settings, report = screen.classifier.settings, screen.classifier.report
    counts = {name: None if done[0][name] is None else sum(row[name] for row in done) for name in COUNTS}
    figures = {name: report.get(name) for name in TEST_FIGURES}
    about = {"group": settings.group, "model": settings.model}
    return about | counts | {"skipped": len(rows) - len(done)} | figures | {"matrices": rows}


@dataclass(frozen=True)
class _Rows:
    screen: "Screen"

    def __call__(self, form: dict[str, Any]) -> dict[str, Any]:
        try:
            return form | {"status": "ok", "reason": None} | self.screen(form["configuration"])
        except (OutOfScope, Undecided) as error:
            return form | {"status": "skipped", "reason": str(error), **dict.fromkeys(COUNTS), "actions": []}
