"""The core of each published method."""
