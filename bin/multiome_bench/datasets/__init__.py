"""Loading samples into one validated dataset: pairing, quality control and merging."""
