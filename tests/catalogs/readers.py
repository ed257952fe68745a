"""Each parser as a function of text, with samples that it reads. It returns or raises InputError, whatever the text."""

import json
from contextlib import suppress

import typer

from cyscan import load_geometry
from cyscan.catalogs.cicy_lists import parse_cicy_list
from cyscan.catalogs.documents import MAX_NESTING, MAX_VALUES, validate
from cyscan.catalogs.expressions import parse_polynomial
from cyscan.catalogs.geometry_file import geometry_from_json
from cyscan.catalogs.kreuzer_skarke import parse_polytope_list
from cyscan.catalogs.yaml_values import yaml_values
from cyscan.cli.options import assignments, count, numbers
from cyscan.geometry.description import invariants
from cyscan.quotients.action_files import action_from_json, listed_actions
from cyscan.scan.job import Job
from cyscan.scan.stages import built_in_stages

P4 = "[[1,0,0,0],[0,1,0,0],[0,0,1,0],[0,0,0,1],[-1,-1,-1,-1]]"
FACETS = "[[0,1,2,3],[0,1,2,4],[0,1,3,4],[0,2,3,4],[1,2,3,4]]"
CLOCK = "{{1,0,0,0,0},{0,rt[5],0,0,0},{0,0,rt[5]^2,0,0},{0,0,0,rt[5]^3,0},{0,0,0,0,E^((8*I)/5*Pi)}}"


def document(text):
    return yaml_values(text.encode(), MAX_VALUES, MAX_NESTING)


def job(text):
    checked = validate(Job, document(text))
    for name, options in checked.stages.items():
        if name in built_in_stages():
            validate(built_in_stages()[name].options, options)


def name(text):
    if "/" not in text and "cicy" not in text.lower():  # those would read files of this machine
        invariants(load_geometry(text))


def options(text):
    with suppress(typer.BadParameter):
        count(text)
    return assignments([text]) if "=" in text else numbers(text, "--kahler")


def polytopes(text):
    for record in list(parse_polytope_list(text.splitlines(keepends=True))):
        record.manifolds()


def cicys(text):
    records = list(parse_cicy_list(text.splitlines(keepends=True)))
    for record in records:
        list(listed_actions(record))
        record.checked_manifold()


READERS = {
    "polynomial": (
        lambda text: parse_polynomial(text, ["x0", "x1", "y"], {"psi": 0.5}),
        [
            r"P(x) = \frac{1}{2} x_0^{2} - e^{2\pi i/5} \psi \left(x_{1} + y\right)^3 = 0",
            "1.5*^-3*x[0]**2 + Sqrt[2] Subscript[x, 1] − 2`16 ψ x₀² / (1 + 2j)",
        ],
    ),
    "job": (
        job,
        [
            "name: a\nseed: 1e3\ngeometries: {kreuzer_skarke: {h11: [2, 3], triangulations: 4}}\n"
            "kahler: {mesh: [[1, 2, 3]]}\nstages:\n  metric: &m {steps: 5, weights: {ricci: 1/2}}\n"
            "  models: {fits: [{<<: *m, preset: paper}]}\n  hym: {bundles: {{1, -1}}}\n",
            "geometries:\n  cicy: {numbers: 1, allowing: [Z2xZ2], representations: {depth: 1}}\n"
            "kahler: {slope_zero: [[1, -1]]}\nstages: [topology, quotients: {groups: Z3}]\n",
            "geometries: {list: [quintic, cicy: 1]}\nkahler: {line: {from: 1, to: 2, count: 3}}\n"
            "complex_structure: {parameter: psi, values: [0, 1+2i, [1, 2]]}\nstages: {spectrum: {count: 9}}",
        ],
    ),
    "geometry": (
        lambda text: invariants(geometry_from_json(document(text))),
        [
            "ambient: [3]\ncoordinates: a b c d\npolynomials: a^4 + b^4 + c^4 + d^4 + t abcd\nparameters: {t: [1, 2]}",
            "ambient: [1, 2]\npolynomials: x1^2 (y0^3 + y1^3 + y2^3) + x2^2 (y0^3 + 2 y1^3 - y2^3)",
            f"rays: {P4}\ncones: {FACETS}\nbasis: [4]\nkahler_divisor: [1, 0, 0, 0, 1]",
            f"polytope: {{vertices: {P4}, lattice: N}}\nkahler_moduli: 2",
            "configuration: [[1, 4]]\npolynomials: [{exponents: [[1,0,0,0,0]], coefficients: [2]}, x1^4 + x4^4 + x0^4]",
        ],
    ),
    "name": (name, ["weights:1,1,2,2,2", "ks:1:2", "Tian Yau", "[3|3 0 1; 3|0 3 1]", "{{1,1},{3,0},{0,3}}"]),
    "options": (options, ["1e5", "O(1, −1)", "{1/2, sqrt(2)}", "psi=0.5+exp(2 pi I/5)"]),
    "polytopes": (
        polytopes,
        [
            "Title\n4 5  M:126 5 N:6 5 H:1,101 [-200]\n 1 1 1 1 -4\n 0 5 0 0 -5\n 0 0 5 0 -5\n 0 0 0 5 -5\n#NF: 1\n",
            "5 1 1 1 1 1 H:1,101\n8,1,1,2,2,2\n",
            json.dumps([{"h11": "1", "vertices": P4, "rays": P4, "N_points": P4, "simplices": FACETS}]),
        ],
    ),
    "cicys": (
        cicys,
        [
            "Num : 1\nNumPs : 2\nNumPol : 1\nEta : -162\nH11 : 2\nC2 : {36, 36}\n{3}\n{3}\n\nNum : 2\n{5}\n",
            '{"1": {"matrix": [[3, 3]], "size": [1, 2], "h11": 1, "isprod": false}, "2": {"matrix": [[5]]}}',
            '(* a *) L::usage = "b";\nL = {{Num -> 1, Conf -> {{5}}, Symmetries -> '
            f'{{{{{{5, 1}}, "Z5", {{{CLOCK}}}, {{{{{{1}}}}}}, H11 -> 1, H21 -> 21}}}}}}}}',
        ],
    ),
    "action": (
        lambda text: action_from_json(document(text)),
        [
            "configuration: [[5]]\ngroup: Z5\npolynomial_action: [[[(sqrt(5) - 1)/4/cos(2 pi/5)]]]\n"
            "coordinate_action: [[[0,1,0,0,0], [0,0,1,0,0], [0,0,0,1,0], [0,0,0,0,'rt[4]'], [[0, -1.0],0,0,0,0]]]"
        ],
    ),
}
