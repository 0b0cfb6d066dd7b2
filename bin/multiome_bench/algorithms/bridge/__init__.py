"""The steps of `bridge`, a method by this benchmark's authors."""
