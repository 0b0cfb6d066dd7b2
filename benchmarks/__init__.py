"""Measurements of speed, memory and agreement with the originals, run by `make benchmark`."""
