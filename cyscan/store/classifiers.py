"""A classifier's data set and its weights on disk."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cyscan.classifiers.dataset import Dataset
from cyscan.classifiers.settings import Settings
from cyscan.errors import InputError
from cyscan.identity import digest
from cyscan.store.arrays import Group, write_group
from cyscan.store.folders import local_path

if TYPE_CHECKING:
    from cyscan.classifiers.classifier import Classifier

DATA, MODEL = "data", "model"  # inside the folder of a training


def write_dataset(data: Dataset, folder: Path) -> None:
    write_group(folder, "data set", {"group": data.group, "origin": data.origin}, data.arrays())


def load_dataset(folder: str | os.PathLike[str]) -> Dataset:
    """What `cyscan classify data` wrote, or the data in the folder of a training."""
    group = _group(folder, DATA, "data set")
    return Dataset(group.attributes["group"], group.attributes["origin"], *(group[k] for k in Dataset.array_names()))


def write_classifier(classifier: "Classifier", folder: Path) -> None:
    arrays = {name: array.ravel() for name, array in classifier.arrays().items()}
    attributes = {"settings": asdict(classifier.settings), "encoding": classifier.encoding, "report": classifier.report}
    write_group(folder, "classifier", attributes | {"fingerprint": digest(attributes["settings"], arrays)}, arrays)


def describe_classifier(folder: str | os.PathLike[str]) -> dict[str, object]:
    """Its group and the fingerprint of its weights, without loading PyTorch."""
    attributes = _group(folder, MODEL, "classifier").attributes
    return {"group": attributes["settings"]["group"], "fingerprint": attributes["fingerprint"]}


def load_classifier(folder: str | os.PathLike[str]) -> "Classifier":
    """What `cyscan classify train` wrote, or the copy that MLflow keeps."""
    from cyscan.classifiers.classifier import Classifier

    group = _group(folder, MODEL, "classifier")
    classifier = Classifier.untrained(Settings.of(**group.attributes["settings"]))
    if (stored := group.attributes["encoding"]) != classifier.encoding:
        raise InputError(f"{folder} has the encoding {stored}, and this cyscan has {classifier.encoding}; train again")
    classifier.restore({name: group[name] for name in classifier.network.state_dict()})
    classifier.report = group.attributes["report"]
    return classifier


def _group(folder: str | os.PathLike[str], inner: str, kind: str) -> Group:
    path = local_path(folder)
    return Group(path / inner if (path / inner).is_dir() else path, kind)
