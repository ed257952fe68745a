import numpy as np
import pytest
import torch
from torch import nn

import cyscan
from cyscan.catalogs.documents import validate
from cyscan.metrics.attempts import NetworkAttempt
from cyscan.metrics.budget import FitOptions
from cyscan.metrics.perceptron import derivatives, perceptron
from cyscan.metrics.recipe import Recipe
from cyscan.observables.curvature import ricci_measure, riemann
from cyscan.observables.volumes import slopes

TORIC = "ks:2:1"
SHORT = {"train_points": 2000, "width": 32, "depth": 2, "initial_scale": 0.3, "class_batch": 1000}
TINY = {"steps": 5, "points": 1000, "width": 16, "depth": 2, "strict": False}


def attempt(geometry, **options):
    manifold = cyscan.load_geometry(geometry)
    return NetworkAttempt(Recipe(manifold, manifold.kahler_class(), FitOptions(**options), 0, 0))


def small_network(inputs, outputs):
    network = nn.Sequential(nn.Linear(inputs, 24), nn.Tanh(), nn.Linear(24, outputs))
    nn.init.zeros_(network[-1].weight)
    nn.init.zeros_(network[-1].bias)
    return network


@pytest.mark.parametrize("geometry", ["bicubic", TORIC])
@pytest.mark.parametrize("model", ["free", "additive", "elementwise", "matrix", "phi"])
def test_each_ansatz_lowers_its_loss_and_keeps_its_class(geometry, model):
    inputs, steps = ("global", 50) if model == "phi" else ("chart", 800 if model == "free" else 300)
    fit = attempt(geometry, model=model, inputs=inputs, steps=steps, width=32, depth=2, batch=64, class_batch=1024)
    points, weights = cyscan.sample(fit.recipe.manifold, 2000), fit.settings.loss_weights

    def loss():
        found = fit.columns(points)
        return sum(weight * found[f"loss_{name}"] for name, weight in weights.items() if name != "kahler_class")

    before = loss()
    assert fit.train(lambda done: None)
    assert loss() < before
    after = fit.columns(cyscan.sample(fit.recipe.manifold, 10_000))
    assert after["class_error_err"] < 0.015
    assert after["class_error"] < 0.02 + 2 * after["class_error_err"]


@pytest.fixture(scope="module")
def rough():
    """A Kahler metric, with every loss on."""
    fit = attempt(
        TORIC, inputs="global", weights={"ricci": 1, "kahler": 1, "kahler_class": 1}, width=16, initial_scale=0.1
    )
    return fit, cyscan.sample(fit.recipe.manifold, 1000)


def test_a_potential_gives_a_kahler_metric_and_a_matrix_does_not(rough):
    fit, points = rough
    kahler = fit.columns(points)
    matrix = attempt(TORIC, model="additive", width=16, initial_scale=0.1).columns(points)
    assert kahler["loss_kahler"] < 1e-8 < 1e-5 < matrix["loss_kahler"]
    assert kahler["loss_transition"] < 1e-8 < 1e-3 < matrix["loss_transition"]


def test_the_perceptrons_own_derivatives_are_those_of_autograd():
    network = perceptron((7, 1), 16, 3, 0.5, seed=0)
    jets = torch.randn(5, 7, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(derivatives(network, jets), derivatives(nn.Sequential(*network), jets))


def test_the_losses_are_the_observables(rough):
    fit, points = rough
    found, metric = fit.columns(points), fit.metric
    assert found["loss_ricci"] == pytest.approx(ricci_measure(metric, points).value, rel=1e-3)
    assert found["loss_monge_ampere"] == pytest.approx(cyscan.measure(metric, points).sigma.value, rel=0.05)
    integrands = fit.losses._values(points, ["kahler_class"])["kahler_class"]
    scale = np.exp(fit.losses.log_kappa) / np.pi**3 * metric.quotient.size**2
    assert points.weight @ integrands * scale == pytest.approx([s.value for s in slopes(metric, points=points)])


def test_the_ricci_loss_lowers_the_ricci_measure():
    options = {"weights": {"ricci": 1, "monge_ampere": 0}, "batch": 16, "steps": 40, "train_points": 1000}
    fit, points = attempt("fermat-quartic", width=16, depth=2, **options), cyscan.sample("fermat-quartic", 1000)
    before = ricci_measure(fit.metric, points).value
    assert fit.train(lambda done: None)
    assert ricci_measure(fit.metric, points).value < 0.95 * before


def test_a_norm_is_the_mean_power_of_the_residual():
    fit, points = attempt("quintic", norms={"monge_ampere": 2}), cyscan.sample("quintic", 2000)
    eta = np.exp(fit.metric.quotient.chart(points.z).log_eta)
    assert fit.columns(points)["loss_monge_ampere"] == pytest.approx(
        points.mean((eta / points.mean(eta).value - 1) ** 2).value, rel=0.05
    )


def test_the_ansatze_are_those_of_table_1():
    """The network gives the same matrix everywhere."""
    z, m = cyscan.sample("quintic", 4).z, np.array([[0.3, 0.1j, 0], [-0.1j, 0.2, 0.05], [0, 0.05, 0.1]])
    for model in ("free", "additive", "elementwise", "matrix"):
        metric = attempt("quintic", model=model, reference="plain").metric
        metric.network[-1].bias.detach().copy_(torch.tensor(m.real + m.imag).flatten())
        patches = metric.atlas.patches(z)
        at = patches.y / metric.atlas.scale, patches.tangents / metric.atlas.scale
        g = cyscan.reference_metric("quintic").pulled_back(*at)
        expected = {"free": m + 0 * g, "additive": g + m, "elementwise": g + g * m, "matrix": g + (g @ m + m @ g) / 2}
        assert metric.pulled_back(*at) == pytest.approx(expected[model])


def test_curvature_stays_finite_where_two_charts_meet():
    metric, z = attempt("fermat-quintic", model="additive", initial_scale=0.05).metric, np.array([[1, -1, 0, 0, 0]])
    assert np.abs(riemann(metric, z, metric.tangents(z))).max() < 100


def test_the_preset_is_the_papers_set_up():
    settings = validate(FitOptions, {"preset": "paper"})
    assert (settings.optimiser, settings.completed(), settings.depth) == ("adam", (64, 64, 1e-3), 3)
    assert settings.work == 100 * (178_200 // 64 + 178_200 // 10_000)
    assert settings.loss_weights == {"monge_ampere": 1, "kahler_class": 1}
    assert validate(FitOptions, settings.model_dump(exclude_none=True)) == settings


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "paper", "epochs": 4, "learning_rate": 0.02, **SHORT},
        {"preset": "paper-toric", "epochs": 16, "learning_rate": 0.02, **SHORT},
        {"optimiser": "adam", "steps": 100},
        {"optimiser": "sgd", "steps": 100},
    ],
)
def test_adam_and_sgd_lower_sigma(options):
    report = cyscan.fit_metric("fermat-quartic", points=2000, strict=False, **options).report
    assert report["sigma"] < 0.97 * report["sigma_reference"]


@pytest.mark.parametrize(
    "options",
    [
        TINY | {"model": "matrix", "reference": "sections"},
        TINY | {"inputs": "global"},
        TINY | {"symmetry": False},
        {"model": "algebraic", "degree": 2, "points": 1000},
    ],
)
def test_a_stored_metric_is_the_same(tmp_path, options):
    metric = cyscan.fit_metric("fermat-quintic", **options)
    cyscan.save_metric(metric, tmp_path)
    z, loaded = cyscan.sample("fermat-quintic", 5).z, cyscan.load_metric(tmp_path)
    assert np.array_equal(loaded(z, metric.tangents(z)), metric(z, metric.tangents(z)))
    assert loaded.report == metric.report


def test_your_own_network_is_trained_and_must_be_given_again_to_load(tmp_path):
    metric = cyscan.fit_metric("quintic", network=small_network, steps=60, points=3000)
    assert metric.report["sigma"] < 0.85 * metric.report["sigma_reference"]
    cyscan.save_metric(metric, tmp_path)
    with pytest.raises(cyscan.InputError, match="small_network; pass it"):
        cyscan.load_metric(tmp_path)
    z, loaded = cyscan.sample("quintic", 5).z, cyscan.load_metric(tmp_path, small_network(*metric.sizes))
    assert np.array_equal(loaded(z, metric.tangents(z)), metric(z, metric.tangents(z)))


def test_a_metric_that_leaves_its_class_is_refused():
    def halving(inputs, outputs):
        network = small_network(inputs, outputs)
        network[-1].bias.detach().copy_(-0.2 * torch.eye(3).flatten())
        return network

    with pytest.raises(cyscan.FitError, match="volume check|Kahler class"):
        cyscan.fit_metric("quintic", model="matrix", network=halving, steps=1, points=2000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "free", "inputs": "global"}, "chart or patch"),
        ({"weights": {"monge_ampere": 0}}, "above zero"),
        ({"weights": {"volume": 1}}, "kahler_class"),
        ({"epochs": 3}, "train_points"),
        ({"momentum": 0.5}, "adam and sgd"),
        ({"model": "donaldson", "width": 32}, "width does not apply"),
        ({"network": nn.Linear(3, 1)}, r"takes \(points, "),
        ({"network": lambda inputs, outputs: nn.Linear(inputs, 2)}, r"must give \(points, 1\)"),
        ({"network": "no_such_module:make"}, "cannot load"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(cyscan.InputError, match=cause):
        cyscan.fit_metric("quintic", points=1000, **options)
