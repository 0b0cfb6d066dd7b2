"""The agreement that each port claims with its original implementation.

The tests assert these thresholds on the reference draw, and the sentences for `Method.agreement`
are built from them. The measured values are in docs/methods.md.
"""

# Maximum absolute difference between the mean ARI, or NMI, of a port and of its original.
SCORE_TOLERANCE = 0.02
# Maximum relative difference between the values of the function that both minimise.
OBJECTIVE_TOLERANCE = 0.01
# Minimum Pearson correlation with Seurat's modality weights, rounded to two decimals.
MIN_WNN_WEIGHT_CORRELATION = 0.98

SCORE_AGREEMENT = (
    f"On a reference draw its mean ARI and NMI are within {SCORE_TOLERANCE} of the original's."
)
LOSS_AGREEMENT = (
    f"On a reference draw its loss is within {OBJECTIVE_TOLERANCE:.0%} of the original's."
)
OBJECTIVE_AGREEMENT = f"It reaches the original's objective within {OBJECTIVE_TOLERANCE:.0%}."
WNN_WEIGHT_AGREEMENT = (
    f"Its modality weights correlate with Seurat's at {MIN_WNN_WEIGHT_CORRELATION}, "
    "as two runs of Seurat do."
)
