"""Whose fault it is when a worker is lost. A row fails only if it was the row's."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from cyscan.errors import CyscanError
from cyscan.scan.plan import Shard
from cyscan.scan.worker import Position

MOST_LOSSES = 10  # at one position, whoever is to blame: a row may take its whole node down


@dataclass(frozen=True)
class Loss:
    """`blame` adds up to 1 before a row fails: a worker that dies once may have been killed from outside."""

    reason: str
    blame: float
    node: str

    @classmethod
    def of_memory(cls, message: str, pid: int, node: str) -> "Loss":
        """When a node fills up, Ray kills its newest workers first. Its message lists the largest processes."""
        largest = re.search(r"Top 10 memory users:\D*(\d+)", message)
        return cls("the worker ran out of memory", 0 if largest and int(largest[1]) != pid else 0.5, node)


@dataclass
class Task:
    """Cheap rows go unwatched at first. After a loss the shard is redone carefully, which finds the row at fault."""

    shard: Shard
    careful: bool
    position: Position | None = None
    fatal: dict[Position, str] = field(default_factory=dict)
    losses: dict[Position | None, list[Loss]] = field(default_factory=lambda: defaultdict(list))

    def lost(self, loss: Loss, answers: Callable[[str], bool]) -> None:
        """A worker that went with its node is no evidence. `answers` says whether a node is still there."""
        if self.careful:
            (losses := self.losses[self.position]).append(loss)
            suspect = sum(each.blame for each in losses) >= 1  # asking a node takes time
            if self.position and suspect and sum(each.blame for each in losses if answers(each.node)) >= 1:
                self.fatal[self.position] = loss.reason
            elif len(losses) >= MOST_LOSSES:
                if not self.position:
                    raise CyscanError(f"shard {self.shard.index} cannot be stored: {loss.reason}")
                self.fatal[self.position] = f"{len(losses)} workers were lost on this row, and at last {loss.reason}"
        self.careful, self.position = True, None
