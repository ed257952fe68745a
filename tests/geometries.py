"""Geometries that several tests use."""

import numpy as np

import cyscan

UNIT = np.eye(4, dtype=int).tolist()


def polytope(vertices, lattice="N", **keys):
    return cyscan.load_geometry({"polytope": {"vertices": vertices, "lattice": lattice}, **keys})


def orbifold_chart_case():
    """Some cones of its fan are singular, and a residue taken in them needs their determinant."""
    return polytope([*UNIT, [-1, 0, 0, 0], [-2, -1, -1, 0], [2, -1, 0, -1]])


def as_fan(manifold):
    """A hypersurface in a product of projective spaces, given by rays and cones instead."""
    ambient = manifold.ambient
    fan = {"rays": ambient.rays.tolist(), "cones": ambient.cones.tolist(), "basis": list(ambient.basis)}
    return cyscan.load_geometry({**fan, "polynomials": manifold.to_json()["polynomials"]})


def within(estimate, exact, largest_error):
    """A wide error bar would accept a wrong answer."""
    assert estimate.error < largest_error
    assert abs(estimate.value - exact) < 4 * estimate.error
