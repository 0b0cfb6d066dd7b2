"""The text of a methods paragraph for a publication."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from multiome_bench.io.results import LinkTestInfo, MethodInfo
from multiome_bench.report.scenario import Scenario, get_method_titles
from multiome_bench.utils.identifiers import is_swept

if TYPE_CHECKING:
    from multiome_bench.datasets.summary import DatasetSummary

# A line of a dataset's summary with this text says how its labels were derived.
DERIVED_LABELS_MARKER = "model-labelled"
OVERALL_RANKING_TEXT = (
    "The overall ranking is by the unweighted mean over the data sets, in which a missing result "
    "counted as the worst score of its data set. The 95% range of each rank was derived from "
    "paired differences with Bonferroni's correction, with the data sets taken as fixed and again "
    "as a random sample."
)
# The paragraph states the versions of these packages alone.
REPORTED_PACKAGES = {
    "python",
    "numpy",
    "scipy",
    "numba",
    # Stored results name these three.
    "networkit",
    "igraph",
    "scranpy",
    "torch",
    "scvi-tools",
    "scglue",
    "scmomat",
    "muon",
    "mofapy2",
    "multigrate",
    "harmonypy",
    "maxfuse",
    "scmidas",
}


def build_methods_paragraph(scenarios: Sequence[Scenario], *, has_overall_ranking: bool) -> str:
    """Describe the draws, methods, metrics and software of a benchmark's `scenarios`.

    A method is omitted if all its runs were skipped.
    """
    info = scenarios[0].info
    attempted_ids = set()
    for scenario in scenarios:
        attempted_ids.update(scenario.runs["method"][scenario.runs["status"] != "skipped"])
    titles = get_method_titles(info["methods"])
    methods: list[MethodInfo] = [
        {**method, "title": titles[name]}
        for name, method in info["methods"].items()
        if name in attempted_ids
    ]
    method_descriptions = [describe_method(method) for method in methods if not method["control"]]
    control_titles = [method["title"].lower() for method in methods if method["control"]]
    metrics = info["metrics"].values()
    has_link_metrics = any(metric["family"] == "links" for metric in metrics)

    sentences = [
        f"Methods were compared with multiome-bench {info['version']} "
        f"(Nextflow {info['workflow']['nextflow']}, "
        f"seed {info['options']['seed']}), after Lee et al. (doi:10.1186/s13059-023-03073-x) and "
        "Misra et al. (doi:10.1038/s41467-025-60899-8).",
        *map(_describe_draws, scenarios),
        *(
            f"{source['dataset']}: {note}"
            for source in info["sources"]
            if (note := describe_derived_labels(source))
        ),
        f"The methods were {'; '.join(method_descriptions)}.",
        "Methods with labels were given the cell types of the scRNA cells, and were ranked apart."
        if any(map(scenarios[0].needs_labels, attempted_ids))
        else "",
        f"The controls were {', '.join(control_titles)}." if control_titles else "",
        "Each method's own clusters were scored where it makes them, and otherwise the common "
        "clustering of a 15-neighbour graph of its embedding.",
        f"The metrics were {', '.join(metric['title'] for metric in metrics)}.",
        _describe_link_test(info["options"]["link_test"]) if has_link_metrics else "",
        "Intervals are 95% t intervals with Satterthwaite's degrees of freedom. They include the "
        "sampling error of the sample itself (Nadeau and Bengio, doi:10.1023/A:1024068626366), and "
        "have Bonferroni's correction where the best of several methods was selected. Methods were "
        "compared on the same draws.",
        OVERALL_RANKING_TEXT if has_overall_ranking else "",
        describe_versions([method.get("versions", {}) for method in methods]),
    ]
    return " ".join(filter(None, sentences))


def describe_derived_labels(summary: DatasetSummary) -> str:
    """Return the dataset's notes on how its labels were derived, or "" if they were given."""
    return " ".join(line for line in summary["lines"] if DERIVED_LABELS_MARKER in line)


def describe_method(method: MethodInfo) -> str:
    """Return the method's title, then its DOI, original, defaults and settings in parentheses."""
    defaults = {name: value for name, value in method["defaults"].items() if value is not None}
    overrides_by_setting = {
        setting: overrides
        for design_settings in method.get("settings", {}).values()
        for setting, overrides in design_settings.items()
        if overrides
    }
    clauses = [
        method["doi"] and f"doi:{method['doi']}",
        method["port_of"] and f"a Python port of {method['port_of']}",
        _format_parameters(defaults),
        # The name of a swept setting already states the swept values.
        *(
            setting if is_swept(setting) else f"as {setting}: {_format_parameters(overrides)}"
            for setting, overrides in overrides_by_setting.items()
        ),
    ]
    return f"{method['title']} ({'; '.join(filter(None, clauses))})".removesuffix(" ()")


def describe_versions(environments: Sequence[Mapping[str, str]]) -> str:
    """Return a sentence with the versions of the `REPORTED_PACKAGES`, or "" if there are none.

    Each of `environments` maps package names to versions.
    """
    packages = {
        f"{package} {version}"
        for versions in environments
        for package, version in versions.items()
        if package.lower() in REPORTED_PACKAGES
    }
    return f"Software included {', '.join(sorted(packages))}." if packages else ""


def _format_parameters(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in parameters.items())


def _format_levels(values: pd.Series, format_spec: str) -> str:
    return "/".join(format(level, format_spec) for level in sorted(set(values)))


def _describe_draws(scenario: Scenario) -> str:
    amounts = []
    for data_type in ("scRNA", "snATAC", "multiome"):
        cell_counts = scenario.conditions[f"{data_type}_cells"]
        depths = scenario.conditions[f"{data_type}_depth"]
        if not cell_counts.any():
            continue
        amount = f"{_format_levels(cell_counts, ',')} {data_type} cells"
        if depths.min() < 1:
            amount += f" at {_format_levels(depths, '.0%')} of full depth"
        amounts.append(amount)

    clustering = scenario.design["clustering"]
    resolutions = [
        "driven to the number of cell types" if resolution == "k" else f"{resolution:g}"
        for resolution in clustering["resolutions"]
    ]
    comparison = ""
    if scenario.design["nested"]:
        comparison = (
            " The conditions of a replicate were nested and scored on the same cells, so amounts "
            "were compared by paired differences."
        )
    elif len(scenario.conditions) > 1:
        comparison = " Each condition was drawn independently."
    return (
        f"For the design {scenario.name}, {', '.join(amounts)} were drawn from "
        f"{scenario.dataset} without replacement, "
        f"with n = {scenario.design['replicates']} replicates of each condition, and "
        f"clustered by {' and '.join(map(str.title, clustering['algorithms']))} with the "
        f"resolution {', '.join(resolutions)}.{comparison}"
    )


def _describe_link_test(test: LinkTestInfo) -> str:
    return (
        f"Peaks within {test['distance']:,} bp of a gene's start were linked to it by Pearson "
        f"correlation, tested against {test['n_backgrounds']} matched background peaks "
        f"({'two' if test['two_sided'] else 'one'}-sided, "
        f"p < {test['p_value']}{'; one gene for each peak' if test['one_gene_per_peak'] else ''}), "
        "and compared with the links of all paired cells."
    )
