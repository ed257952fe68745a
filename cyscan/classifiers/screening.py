"""Stream the candidate actions of a matrix through a classifier, and its survivors through the exact test."""

import heapq
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from cyscan.classifiers.candidates import Candidates, exactly_free
from cyscan.classifiers.classifier import Classifier
from cyscan.classifiers.encoding import check_size
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.actions import GroupAction
from cyscan.quotients.enumeration import equivalent
from cyscan.timing import one_thread

LISTED = 100  # survivors of a matrix that are shown when no exact test follows


@dataclass(frozen=True)
class Screen:
    """One batch of candidates is in memory at a time. It is moved to its device on first use, so it can be sent."""

    classifier: Classifier
    votes: int
    threshold: float
    exact: bool
    indices: bool
    limit: int
    device: str

    def __call__(self, geometry: Any) -> dict[str, Any]:
        """The counts, and `actions`: one of each class that is confirmed free, or else the best survivors."""
        configuration = threefold_configuration(geometry)
        if not self.classifier.invariant:
            check_size(configuration[None].astype(np.int8))
        candidates = Candidates(configuration, self.classifier.settings.group, self.indices)
        if (estimate := candidates.estimate()) > self.limit:
            remedy = "raise the limit" + ", or let the indices prune them first" * (not self.indices)
            raise OutOfScope(f"it has about {estimate:.2g} candidates, past the limit of {self.limit:,}; {remedy}")
        total = survivors = confirmed = 0
        listed: list[tuple[float, GroupAction]] = []
        with one_thread():
            for batch in candidates:
                kept, scores, _ = self._on_device.vote(batch, self.votes, self.threshold)
                chosen = np.flatnonzero(kept)
                total, survivors = total + len(batch), survivors + len(chosen)
                if self.exact:
                    for index in chosen[exactly_free(batch[chosen])]:
                        action, confirmed = batch.action(index).reduced(), confirmed + 1
                        if not any(equivalent(action, other) for _, other in listed):
                            listed.append((scores[index], action))
                else:
                    best = heapq.nlargest(LISTED, chosen, key=scores.__getitem__)
                    listed += [(scores[index], batch.action(index).reduced()) for index in best]
                    listed = heapq.nlargest(LISTED, listed, key=lambda pair: pair[0])
        exact = {"refuted": survivors - confirmed, "confirmed_classes": len(listed)}
        actions = [
            {"score": float(score), "verdict": "free" if self.exact else None, "action": action.to_json()}
            for score, action in listed
        ]
        counts = {"candidates": total, "survivors": survivors}
        return counts | (exact if self.exact else dict.fromkeys(exact)) | {"actions": actions}

    @cached_property
    def _on_device(self) -> Classifier:
        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("cannot use the device cuda: PyTorch finds no GPU")
        return self.classifier.on(self.device)
