"""How well the cost model ranks candidates, and how good its pick is. docs/search.md has the method."""

import statistics
import sys
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.searches import Search, compare_all, parse_options


def ranks(values: Sequence[float]) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return np.asarray((ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2)


def spearman(a: Sequence[float], b: Sequence[float]) -> float | None:
    if len(a) < 3 or len(set(a)) < 2 or len(set(b)) < 2:
        return None
    return float(np.corrcoef(ranks(a), ranks(b))[0, 1])


def correlation(search: Search) -> str:
    """Within the region that has the most samples, since telling regions apart would be too easy."""
    samples = search.report["samples"]
    for region, count in Counter(sample["region"] for sample in samples).most_common(1):
        own = [sample for sample in samples if sample["region"] == region]
        rho = spearman([sample["modelled_ms"] for sample in own], [sample["measured_ms"] for sample in own])
        if rho is not None:
            return f"{rho:.2f} ({count})"
    return "too few"


def tabulate(results: Mapping[str, Mapping[str, Search]]) -> list[list[str]]:
    rows = [["workload", "rank correlation: searched", "random", "pick, ms", "best, ms", "pick / best"]]
    ratios = []
    for workload, searches in results.items():
        pick, best = searches["pick"].median_ms, min(search.median_ms for search in searches.values())
        ratios.append(pick / best)
        correlations = correlation(searches["tree"]), correlation(searches["random"])
        rows.append([workload, *correlations, f"{pick:.2f}", f"{best:.2f}", f"{pick / best:.2f}"])
    return [*rows, ["geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios):.2f}"]]


def main(arguments: Sequence[str]) -> int:
    options = parse_options("cost_model", __doc__, arguments)
    budget = f"--budget={options.budget:g}"
    searches = {"pick": ["--budget=0"], "tree": [budget], "random": [budget, "--strategy=random"]}
    return compare_all(searches, options, tabulate)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
