"""Minimisers. They see a Likelihood and a Penalty, and return a status rather than warn."""
