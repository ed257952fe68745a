"""Commands on the quotient classifiers."""

import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from cyscan.cli.options import Json, counted, given
from cyscan.cli.output import show, show_table
from cyscan.plain import json_text

app = typer.Typer(help="Train and use classifiers of free actions.", no_args_is_help=True, rich_markup_mode=None)

Group = Annotated[str, typer.Option(help="Z2, Z3, Z4 or Z2xZ2.")]
Source = Annotated[
    str | None,
    typer.Option(help="list, favourable (both lists) or generated (by splitting). By default the fullest installed."),
]
Cicys = Annotated[int | None, counted("Stop at this many CICYs with a free action.")]
Workers = Annotated[int, typer.Option(help="More than one run on Ray.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster to run on.")]


@app.command()
def data(
    group: Group,
    out: Annotated[Path, typer.Option(help="A new folder for the data set.")],
    source: Source = None,
    cicys: Cicys = None,
    workers: Annotated[int | None, typer.Option(help="Ray actors; by default one per core.")] = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Build a data set from exact verdicts, for several trainings to share."""
    from cyscan.classifiers.batches import group_name
    from cyscan.scan.cluster.session import local_cores
    from cyscan.scan.training.classify import build_dataset
    from cyscan.store.classifiers import write_dataset
    from cyscan.store.folders import new_folder

    group, folder = group_name(group), new_folder(out)
    dataset = build_dataset(group, source, cicys, local_cores() if workers is None else workers, address)
    write_dataset(dataset, folder)
    show(dataset.summary(), as_json)


@app.command()
def train(
    group: Group,
    out: Annotated[Path, typer.Option(help="A new folder, or that of a training to resume.")],
    model: Annotated[str, typer.Option(help="mlp, mha or equivariant.")] = "equivariant",
    split: Annotated[
        str | None,
        typer.Option(help="size (the paper's; default), or hodge (no Hodge pair on two sides; default if generated)."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Draws the weights and the batches, and not the split.")] = 0,
    data: Annotated[Path | None, typer.Option(help="A stored data set; by default one is built.")] = None,
    source: Source = None,
    cicys: Cicys = None,
    steps: Annotated[int | None, counted("Steps of Adam.")] = None,
    batch: Annotated[int | None, counted("Actions in a step, over all workers.")] = None,
    width: Annotated[int | None, counted("Of the layers.")] = None,
    depth: Annotated[int | None, counted("Hidden, attention or message-passing layers.")] = None,
    learning_rate: float | None = None,
    checkpoint_steps: Annotated[int | None, counted("Steps between checkpoints.")] = None,
    workers: Workers = 1,
    address: Address = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda; by default a GPU if there is one.")] = None,
    as_json: Json = False,
) -> None:
    """Train a classifier, and test it on CICYs that it has not seen."""
    from cyscan.progress import progress_bar
    from cyscan.scan.training.classify import train_classifier

    options = given(steps=steps, batch=batch, width=width, depth=depth, learning_rate=learning_rate)
    options |= given(data=data, source=source, cicys=cicys, checkpoint_steps=checkpoint_steps, device=device)
    options |= {"split": split, "seed": seed, "workers": workers, "address": address, "out": out}
    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(progress_bar("training", 1)))  # so that a refusal is one line
        report = train_classifier(group, model, watch=lambda done: bar().move_to(done), **options).report
    show(report if as_json else _readable(report), as_json)


def _readable(report: dict[str, Any]) -> dict[str, Any]:
    """The data set's description first, and each figure with its interval."""
    lines = {}
    for name, value in (report["data_set"] | report).items():
        if interval := report.get(f"{name}_interval"):
            lines[name] = "{:.4g}  ({:.4g} to {:.4g})".format(value, *interval)
        elif not name.endswith("_interval") and name != "data_set" and value != []:
            lines[name] = value
    return lines


@app.command()
def predict(
    classifier: Annotated[Path, typer.Argument(help="The folder that `classify train` wrote.")],
    geometries: Annotated[list[str], typer.Argument(help="CICYs: built-in names, matrices, cicy:N, or files.")],
    depth: Annotated[int, typer.Option(help="Also their representations within this many moves.")] = 0,
    group: Annotated[str | None, typer.Option(help="Refuse a classifier for any other group.")] = None,
    votes: Annotated[int | None, counted("Permutations of each action; 201 by default.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The share of votes, or the probability, to exceed; 0.5 by default.")
    ] = None,
    exact: Annotated[bool, typer.Option(help="Give the survivors to the exact test.")] = True,
    indices: Annotated[bool, typer.Option(help="Prune the candidates by their indices first, which is exact.")] = False,
    limit: Annotated[int | None, counted("Skip a matrix with more candidates; a million by default.")] = None,
    workers: Workers = 1,
    address: Address = None,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    as_json: Json = False,
) -> None:
    """Screen the candidate actions on CICYs. A classifier can discard a free action; `cyscan quotients` cannot."""
    from cyscan.scan.training import classify

    options = given(group=group, votes=votes, threshold=threshold, limit=limit)
    options |= {"exact": exact, "indices": indices, "device": device}
    found = classify.predict(classifier, geometries, depth, workers, address, **options)
    if as_json:
        print(json_text(found))
    else:
        columns = ["source", "depth", "candidates", "survivors", *["refuted", "confirmed_classes"] * exact]
        show_table(found["matrices"], [*columns, "configuration", *["reason"] * bool(found["skipped"])])
    note = "what the classifier discarded was not tested" if exact else "survivors are predictions, and none was tested"
    print(f"note: {note}" + f"; {found['skipped']} matrices were skipped" * bool(found["skipped"]), file=sys.stderr)
