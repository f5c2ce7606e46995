"""Time Cytoplatform beside its peers, on the same cores, and check that the answers agree."""

import argparse
import os
import pkgutil
import sys
from dataclasses import replace

import benchmarks


def main() -> int:
    areas = [each.name for each in pkgutil.iter_modules(benchmarks.__path__) if not each.ispkg and each.name[0] != "_"]
    parser = argparse.ArgumentParser(prog="benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(areas)}; all by default")
    parser.add_argument("--quick", action="store_true", help="reduced sizes, to try the benchmarks out")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in areas]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(areas)}")

    from benchmarks.harness.areas import run_area
    from benchmarks.harness.table import hardware, libraries, markdown_table

    comparisons, peers, failed = [], set(), []
    for name in options.names or areas:
        rows, used, finished = run_area(name, options.quick)
        comparisons += [replace(row, target=None) for row in rows] if options.quick else rows
        peers |= used
        if not finished:
            failed.append(name)
    print(markdown_table(comparisons))
    print(f"\nThe ratio is theirs over ours. Hardware: {hardware()}.")
    print(f"Versions: {', '.join([*sorted(peers), *libraries()])}.")
    if not os.environ.get("CYTOPLATFORM_REFERENCE_DATA"):
        print("All data is simulated. CYTOPLATFORM_REFERENCE_DATA adds the public cohorts.")
    if options.quick:
        print("These are reduced sizes, for which no targets are set.")
    if failed:
        print(f"Did not finish: {', '.join(failed)}.")
    return int(bool(failed) or not all(row.agrees for row in comparisons))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
