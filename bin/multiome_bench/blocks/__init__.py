"""Single-cell steps that methods and metrics share, on arrays of shape (n_cells, n_features)."""
