"""Exact mathematics: toric ambient spaces, polynomials, topology, Kahler cones and grids."""
