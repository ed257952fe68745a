"""A training that saves its state as it goes, and says how far it is. It runs in this process or in Ray Train's."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from cyscan.metrics.team import Team
from cyscan.store.study import StudyStore
from cyscan.timing import one_thread

State = dict[str, Any]  # of arrays


class Trainee(Protocol):
    """One worker's copy of a metric or a classifier in training."""

    @property
    def steps(self) -> int: ...

    def train(self, watch: Callable[[float], None], after_step: Callable[[], None]) -> bool:
        """False if it diverged. `watch` is told the share that is done."""

    def curves(self) -> Mapping[str, Sequence[Sequence[float]]]:
        """Pairs of a step and a value."""

    def state(self) -> State: ...


Start = Callable[[Team, str, State | None], Trainee]  # on a device, and from a checkpoint if there is one


@dataclass(frozen=True)
class Task:
    start: Start
    store: StudyStore
    number: int  # of the attempt
    checkpoint_steps: int

    @property
    def progress(self) -> Path:
        """JSON, rewritten at each start and checkpoint."""
        return self.store.path / "training" / f"progress-{self.number}.json"

    def notes(self) -> dict[str, Any]:
        blank = {"starts": [], "done": 0.0, "diverged": False, "curves": {}}
        return json.loads(self.progress.read_text()) if self.progress.exists() else blank

    def run(
        self,
        team: Team,
        device: str,
        state: State | None,
        save: Callable[[Trainee], None],
        told: Callable[[], Any] = lambda: None,
    ) -> None:
        """Every worker calls `save`, which returns once a recovery would find that checkpoint.

        `told` is called when the notes have changed.
        """
        with one_thread():
            trainee, notes = self.start(team, device, state), self.notes()
            notes["starts"].append(trainee.steps)

            def tell() -> None:
                if team.rank == 0:
                    with self.store.publishing(self.progress) as draft:
                        draft.write_text(json.dumps(notes | {"step": trainee.steps, "curves": trainee.curves()}))
                    told()

            def after_step() -> None:
                if trainee.steps % self.checkpoint_steps == 0:
                    save(trainee)
                    tell()

            tell()
            notes["diverged"] = not trainee.train(lambda done: notes.update(done=done), after_step)
            if not notes["diverged"]:
                save(trainee)
            tell()
