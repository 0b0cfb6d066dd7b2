"""The files that stages pass to each other. docs/formats.md describes them."""
