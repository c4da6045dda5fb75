"""Fit and score a table that is in Dask partitions."""
