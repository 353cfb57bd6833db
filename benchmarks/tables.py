"""Importing pairs, and exporting ratings with their texts. Times are of the whole command."""

import sys

from benchmarks.common import Targets
from benchmarks.harness import installation, measured, write_pairs


def import_and_export(targets, pairs, ratings_each, seconds_in, seconds_out):
    with installation() as foil:
        seconds, memory = measured(
            foil,
            "import",
            "responses",
            write_pairs(foil.folder / "pairs.jsonl", pairs),
            "--study",
            "big",
        )
        targets.check(f"import of {pairs:,} pairs, seconds", seconds, most=seconds_in)
        targets.check(f"import of {pairs:,} pairs, MB", memory, most=300)
        if not ratings_each:
            return
        with (foil.folder / "ratings.csv").open("w") as file:
            file.write("item,rater,kind,score\n")
            file.writelines(
                f"p{n},scripted {r},human,{1 + (n + r) % 3}\n"
                for n in range(pairs)
                for r in range(ratings_each)
            )
        foil.run("import", "ratings", "ratings.csv", "--study", "big")
        for form in ("csv", "jsonl", "parquet"):
            seconds, memory = measured(foil, "export", "big", "--format", form, "--out", "out")
            name = f"export of {pairs * ratings_each:,} ratings and {pairs:,} pairs as {form}"
            targets.check(f"{name}, seconds", seconds, most=seconds_out)
            targets.check(f"{name}, MB", memory, most=300)


def main():
    targets = Targets()
    import_and_export(targets, 10_000, 3, 3, 3)
    import_and_export(targets, 100_000, 10 if "--large" in sys.argv else 0, 15, 100)
    if "--large" in sys.argv:
        import_and_export(targets, 1_000_000, 0, 600, 0)
    targets.finish()


if __name__ == "__main__":
    main()
