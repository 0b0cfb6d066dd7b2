"""Models that require torch. Methods import them inside `run`, so planning does not."""
