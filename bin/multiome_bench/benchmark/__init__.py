"""Designs, the plans that they expand to, draws, and the aggregation of results."""
