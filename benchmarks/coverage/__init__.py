"""Simulations of the intervals and tests that oddsmith prints, each under a design that claims it.

A module of this package has a list `SCENARIOS`. `python -m benchmarks.coverage` runs them all.
"""
