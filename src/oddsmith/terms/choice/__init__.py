"""A first model from the name of the outcome alone: which columns to use, and how."""

from oddsmith.terms.choice.formula import formula_for

__all__ = ["formula_for"]
