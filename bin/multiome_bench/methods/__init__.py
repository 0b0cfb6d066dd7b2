"""Integration methods: one script each, with a `METHOD` and a `run`. See `contract.py`."""
