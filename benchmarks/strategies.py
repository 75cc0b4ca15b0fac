"""Compares the tree search with beam and random search at equal budget. docs/search.md has the method."""

import statistics
import sys
from collections.abc import Mapping, Sequence

from benchmarks.searches import Search, compare_all, parse_options

STRATEGIES = ["tree", "beam", "random"]


def tabulate(results: Mapping[str, Mapping[str, Search]]) -> list[list[str]]:
    rivals = STRATEGIES[1:]
    rows = [["workload", *(f"{name}: ms (candidates)" for name in STRATEGIES), *(f"{name} / tree" for name in rivals)]]
    ratios: dict[str, list[float]] = {name: [] for name in rivals}
    for workload, searches in results.items():
        for name in rivals:
            ratios[name].append(searches[name].median_ms / searches["tree"].median_ms)
        times = [f"{search.median_ms:.2f} ({search.report['candidates_measured']})" for search in searches.values()]
        rows.append([workload, *times, *(f"{ratios[name][-1]:.2f}" for name in rivals)])
    means = [f"{statistics.geometric_mean(ratios[name]):.2f}" for name in rivals]
    return [*rows, ["geometric mean", *[""] * len(STRATEGIES), *means]]


def main(arguments: Sequence[str]) -> int:
    options = parse_options("strategies", __doc__, arguments)
    searches = {name: [f"--strategy={name}", f"--budget={options.budget:g}"] for name in STRATEGIES}
    return compare_all(searches, options, tabulate)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
