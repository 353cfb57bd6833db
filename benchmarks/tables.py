"""Importing pairs, and exporting ratings with their texts. Times are of the whole command."""

import sys

from benchmarks.common import Targets
from benchmarks.harness import installation, measured, write_pairs, write_ratings


def check_import(targets, foil, pairs, most_seconds):
    """Import so many pairs, and check the time and the memory."""
    pairs_file = write_pairs(foil.folder / "pairs.jsonl", pairs)
    cost = measured(foil, "import", "responses", pairs_file, "--study", "big")
    targets.check(f"import of {pairs:,} pairs, seconds", cost.seconds, most=most_seconds)
    targets.check(f"import of {pairs:,} pairs, MB", cost.megabytes, most=300)


def check_exports(targets, foil, pairs, raters, most_seconds):
    """Add ratings to the imported pairs, and check the export in each format."""
    ratings_file = write_ratings(foil.folder / "ratings.csv", pairs, raters)
    foil.run("import", "ratings", ratings_file, "--study", "big")
    for file_format in ("csv", "jsonl", "parquet"):
        cost = measured(foil, "export", "big", "--format", file_format, "--out", "out")
        name = f"export of {pairs * raters:,} ratings and {pairs:,} pairs as {file_format}"
        targets.check(f"{name}, seconds", cost.seconds, most=most_seconds)
        targets.check(f"{name}, MB", cost.megabytes, most=300)


def main():
    """Measure 10,000 and 100,000 pairs. With --large, also a million ratings and pairs."""
    targets = Targets()
    is_large = "--large" in sys.argv
    with installation() as foil:
        check_import(targets, foil, 10_000, most_seconds=3)
        check_exports(targets, foil, 10_000, raters=3, most_seconds=3)
    with installation() as foil:
        check_import(targets, foil, 100_000, most_seconds=15)
        if is_large:
            check_exports(targets, foil, 100_000, raters=10, most_seconds=100)
    if is_large:
        with installation() as foil:
            check_import(targets, foil, 1_000_000, most_seconds=600)
    targets.finish()


if __name__ == "__main__":
    main()
