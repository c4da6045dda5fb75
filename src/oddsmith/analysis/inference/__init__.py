"""Intervals, tests and effects of a fitted model."""
