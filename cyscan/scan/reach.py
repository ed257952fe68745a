"""Make sure, before any work, that every node of a cluster can write to the study."""

import sys

from cyscan.errors import CyscanError, InputError
from cyscan.store.faults import patiently
from cyscan.store.study import StudyStore

PROBE_SECONDS = 5  # a network file system may take a while to show a new file
ANSWER_SECONDS = 120


def unreachable(store: StudyStore, node: str, cause: str) -> InputError:
    remedy = "on a cluster, --out must be on a shared file system, or on S3 with the same AWS_ variables on every node"
    return InputError(f"the node {node} cannot write to {store.folder}: {cause}; {remedy}")


def _probe(store: StudyStore) -> str:
    try:
        patiently(store.probe, PROBE_SECONDS)
    except CyscanError as error:
        return str(error.__cause__ or error)
    return ""


def check_nodes(store: StudyStore) -> None:
    """A node that dies meanwhile, or does not answer, is left to the pool."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    probe, asked = ray.remote(num_cpus=0, max_retries=0)(_probe), {}
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            asked[probe.options(scheduling_strategy=there).remote(store)] = node["NodeManagerAddress"]
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=ANSWER_SECONDS)[0] if asked else ():
        try:
            if cause := ray.get(answer):
                store.probe()  # a fault that the driver meets too is not the node's
                raise unreachable(store, asked[answer], cause)
        except ray.exceptions.RayError as error:
            print(f"warning: the node {asked[answer]}: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
