"""Sparse algebra and solvers, with no biology."""
