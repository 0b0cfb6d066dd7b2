"""Metrics: one script for each computation, with a `SCRIPT` and a `compute`. See `scoring.py`."""
