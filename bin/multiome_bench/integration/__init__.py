"""Integration of a user's own samples: inputs, analysis and MuData output."""
