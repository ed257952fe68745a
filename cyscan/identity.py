"""Keys that name results by their inputs, and the random streams that derive from them."""

import hashlib
import json

import numpy as np


def digest(*inputs: object) -> str:
    """24 hexadecimal digits of the SHA-256 of the inputs as canonical JSON."""
    text = json.dumps(inputs, sort_keys=True, separators=(",", ":"), default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def stream(*inputs: object) -> np.random.Generator:
    """A generator that depends on the inputs and on nothing else."""
    return np.random.default_rng(int(digest(*inputs), 16))
