"""Links from all cells at once: the multiome cells as measured, and the others as imputed."""

from multiome_bench.genomics.links import PairedMatrices
from multiome_bench.metrics._run_context import RunContext
from multiome_bench.scoring import Metric, MetricScript, Values

SCRIPT = MetricScript(
    {
        f"joint_link_{name.lower()}": Metric(
            f"Joint link {name}",
            f"Link {name} from imputed and multiome cells together.",
            "links",
            default=False,
        )
        for name in ("F1", "recovery", "precision")
    },
    per="run",
    needs=("genes", "imputed_rna"),
    calls_links=True,
)


def compute(context: RunContext) -> Values:
    """Return the recovery, precision and F1 of links called on imputed and multiome cells.

    The scRNA cells are included only if the method imputed their ATAC.
    """
    snatac_cells, imputed_rna = context.read_imputation("rna")
    matrices = [PairedMatrices(imputed_rna, context.open_input("atac", snatac_cells))]
    if context.has_imputation("atac"):
        scrna_cells, imputed_atac = context.read_imputation("atac")
        expression = context.open_input("rna", scrna_cells, normalize=True)
        matrices.append(PairedMatrices(expression, imputed_atac))

    # Split mode hides the pairing from the method, but a user would know it.
    truth = context.truth
    multiome = truth[truth["origin"] == "multiome"].sort_values("row", kind="stable")
    rna_cells = multiome.index[multiome["data_type"] != "multiome_atac"]
    atac_cells = multiome.index[multiome["data_type"] != "multiome_rna"]
    expression = context.open_input("rna", rna_cells, normalize=True)
    matrices.append(PairedMatrices(expression, context.open_input("atac", atac_cells)))
    return context.score_links(matrices, "joint_link")
