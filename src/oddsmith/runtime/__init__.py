"""Plumbing that knows no statistics: threads, compilation, progress, and writing files safely."""
