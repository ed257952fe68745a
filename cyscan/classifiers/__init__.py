"""Classifiers of free group actions on CICYs."""
