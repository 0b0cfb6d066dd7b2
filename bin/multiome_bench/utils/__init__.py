"""Types, identifiers, script discovery and versions. Nothing here knows about single cells."""
