"""Weighted points on X, and Monte Carlo estimates from them."""
