"""Paths of penalties, and the choice of one by cross-validation."""
