"""Plots. Each function draws on the Axes that it is given, and leaves rcParams alone."""
