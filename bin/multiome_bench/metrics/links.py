"""Links from the snATAC cells' measured peaks and imputed RNA, against the true ones."""

from multiome_bench.genomics.links import PairedMatrices
from multiome_bench.metrics._run_context import RunContext
from multiome_bench.scoring import Metric, MetricScript, Values

SCRIPT = MetricScript(
    {
        "link_f1": Metric(
            "Link F1", "Harmonic mean of the recovery and precision of links.", "links"
        ),
        "link_recovery": Metric(
            "Link recovery", "Fraction of the true links that are called.", "links"
        ),
        "link_precision": Metric(
            "Link precision", "Fraction of the called links that are true.", "links"
        ),
    },
    per="run",
    needs=("genes", "imputed_rna"),
    calls_links=True,
)


def compute(context: RunContext) -> Values:
    """Return the recovery, precision and F1 of the links called on the imputed snATAC cells."""
    cells, expression = context.read_imputation("rna")
    peak_counts = context.open_input("atac", cells)
    return context.score_links([PairedMatrices(expression, peak_counts)], "link")
