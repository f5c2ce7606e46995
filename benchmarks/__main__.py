"""Time Cytoplatform beside its peers, on the same cores, and check that the answers agree."""

import argparse
import pkgutil
import sys

import benchmarks


def main() -> int:
    areas = [each.name for each in pkgutil.iter_modules(benchmarks.__path__) if not each.ispkg and each.name[0] != "_"]
    parser = argparse.ArgumentParser(prog="benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(areas)}; all by default")
    parser.add_argument("--quick", action="store_true", help="reduced sizes, to try the benchmarks out")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in areas]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(areas)}")

    from benchmarks.harness.areas import run_areas
    from benchmarks.harness.table import hardware, markdown_table

    comparisons, failed = run_areas(options.names or areas, options.quick)
    print(markdown_table(comparisons))
    print(f"\nThe ratio is theirs over ours. Hardware: {hardware()}.")
    if options.quick:
        print("These are reduced sizes; the targets are set for the full ones.")
    if failed:
        print(f"Did not finish: {', '.join(failed)}.")
    return int(bool(failed) or not all(row.agrees for row in comparisons))


if __name__ == "__main__":
    sys.exit(main())
