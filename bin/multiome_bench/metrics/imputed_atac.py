"""The scRNA cells' imputed ATAC, against the ATAC that was withheld from them."""

from multiome_bench.metrics._imputation import compute_mean_auprc, compute_mean_correlation
from multiome_bench.metrics._run_context import RunContext
from multiome_bench.scoring import Metric, MetricScript, Values

SCRIPT = MetricScript(
    {
        "imputed_atac": Metric(
            "Imputed ATAC",
            "Mean correlation of variable peaks with their withheld values.",
            "imputation",
        ),
        "peak_auprc": Metric(
            "Peak AUPRC",
            "Mean average precision with which a variable peak's imputed values find the cells "
            "in which it was detected. Chance is the fraction of such cells.",
            "imputation",
        ),
    },
    per="run",
    needs=("imputed_atac",),
)


def compute(context: RunContext) -> Values:
    """Compare the imputed variable peaks with their withheld values."""
    features = context.read_scored_features("atac")
    return {
        "imputed_atac": compute_mean_correlation(features),
        "peak_auprc": compute_mean_auprc(features),
    }
