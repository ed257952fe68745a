import numpy as np
import pytest
from geometries import orbifold_chart_case

import cyscan
from cyscan.metrics.charts import Atlas
from cyscan.metrics.metric import Metric
from cyscan.metrics.tuning import tuned_quotient


@pytest.fixture(scope="module", params=["bicubic", "tian-yau", "orbifold"])
def case(request):
    manifold = orbifold_chart_case() if request.param == "orbifold" else cyscan.load_geometry(request.param)
    metric = Metric(tuned_quotient(manifold, manifold.kahler_class()))
    return metric, Atlas(metric.quotient), cyscan.sample(manifold, 200).z


def in_chart(metric, atlas, patches):
    return metric(patches.y / atlas.scale, patches.tangents / atlas.scale)  # which checks points and vectors


def test_a_metric_transforms_by_the_transition_matrices(case):
    metric, atlas, z = case
    own = atlas.patches(z)
    other = atlas.neighbours(own, np.random.default_rng(0), any_chart=True)
    there, back = atlas.transition(own, other), atlas.transition(other, own)
    assert (own.fixed != other.fixed).any(1).all()
    assert own.y[own.fixed] == pytest.approx(1)
    assert there @ back == pytest.approx(np.broadcast_to(np.eye(3), there.shape), abs=1e-7)
    assert there @ in_chart(metric, atlas, own) @ there.conj().mT == pytest.approx(in_chart(metric, atlas, other), 1e-6)


def test_a_points_chart_does_not_depend_on_its_scaling(case):
    metric, atlas, z = case
    charges = metric.manifold.ambient.charges
    gauge = np.exp(np.random.default_rng(0).normal(size=(len(z), len(charges), 2)) @ [1, 5j] @ charges)
    assert atlas.patches(z * gauge).y == pytest.approx(atlas.patches(z).y)
