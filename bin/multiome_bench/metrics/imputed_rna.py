"""The snATAC cells' imputed RNA, against the RNA that was withheld from them."""

from multiome_bench.metrics._imputation import compute_mean_correlation
from multiome_bench.metrics._run_context import RunContext
from multiome_bench.scoring import Metric, MetricScript, Values

SCRIPT = MetricScript(
    {
        "imputed_rna": Metric(
            "Imputed RNA",
            "Mean correlation of variable genes with their withheld values.",
            "imputation",
        )
    },
    per="run",
    needs=("imputed_rna",),
)


def compute(context: RunContext) -> Values:
    """Return the mean correlation of the imputed variable genes with their withheld values."""
    return {"imputed_rna": compute_mean_correlation(context.read_scored_features("rna"))}
