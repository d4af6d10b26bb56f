"""Run benchmarks, and write each one's table to docs/measured/<name>.md.

A benchmark is a module of this package whose `run()` yields the table's rows as dictionaries.
"""

import argparse
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent


def markdown(rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [[str(row.get(column, "")) for column in columns] for row in rows]
    lines = [columns, ["---"] * len(columns), *cells]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main():
    names = [m.name for m in pkgutil.iter_modules([HERE]) if not m.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(names)}")
    for name in parser.parse_args().names or names:
        rows = []
        for row in import_module(f"benchmarks.{name}").run():
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
        (HERE.parent / "docs" / "measured" / f"{name}.md").write_text(markdown(rows), "utf-8")
        print(markdown(rows))


if __name__ == "__main__":
    main()
