"""The stage `screen`."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from cyscan.catalogs.documents import Integer, Model, Real
from cyscan.catalogs.sources import resolved
from cyscan.errors import InputError
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.scan.stages import Row, Stage

if TYPE_CHECKING:
    from cyscan.classifiers.screening import Screen

COUNTS = ("candidates", "survivors", "refuted", "confirmed_classes")


class ScreenOptions(Model):
    classifier: str
    group: str | None = None  # by default the classifier's
    votes: Annotated[Integer, Field(ge=1, le=10_001)] = 201
    threshold: Annotated[Real, Field(ge=0, lt=1)] = 0.5
    exact: bool = True
    indices: bool = False
    limit: Annotated[Integer, Field(ge=1)] = 10**6
    device: Annotated[str, Field(pattern=r"^(cpu|cuda)$")] = "cpu"


def classifier_inputs(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The classifier's group and fingerprint, so that a study cannot be resumed with another."""
    from cyscan.quotients.groups import named_group
    from cyscan.store.classifiers import describe_classifier

    found = describe_classifier(resolved(options["classifier"], folder))
    if options.get("group") and (asked := named_group(options["group"]).name) != found["group"]:
        raise InputError(f"{options['classifier']} is a classifier for {found['group']}, not for {asked}")
    return found


@lru_cache(maxsize=1)
def loaded_screen(folder: Path, classifier: str, group: str, fingerprint: str, **options: Any) -> "Screen":
    """A worker keeps its model from one row to the next."""
    from cyscan.classifiers.screening import Screen
    from cyscan.store.classifiers import load_classifier

    if classifier_inputs({"classifier": classifier}, folder) != {"group": group, "fingerprint": fingerprint}:
        raise InputError(f"the classifier in {classifier} has changed since the scan began")
    return Screen(load_classifier(resolved(classifier, folder)), **options)


def screen(row: Row, **options: Any) -> dict[str, Any]:
    return _screened(loaded_screen(row.folder, **options), row.manifold)


@lru_cache(maxsize=1)
def _screened(screen: "Screen", manifold: CalabiYau) -> dict[str, Any]:
    found = screen(manifold)
    actions = [
        {name: entry["action"][name] for name in ("configuration", "group")}
        | entry
        | {"action": json.dumps(entry["action"])}
        for entry in found.pop("actions")
    ]
    return found | {"screened": actions}


STAGES = {
    "screen": Stage(
        screen,
        dict.fromkeys(COUNTS, int),
        options=ScreenOptions,
        cost=lambda options: 0.1 if options["indices"] else options["limit"] / 10**5,
        tables={
            "screened": {"configuration": list[list[int]], "group": str, "score": float, "verdict": str, "action": str}
        },
        inputs=classifier_inputs,
    )
}
