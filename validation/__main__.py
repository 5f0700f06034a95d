"""Prints each target beside what was measured: `python -m validation [--quick] [TOPIC ...]`."""

import argparse
import importlib
import pkgutil
import sys

from rich.console import Console
from rich.table import Table

import validation


def main() -> int:
    modules = (
        importlib.import_module(f"validation.{module.name}")
        for module in pkgutil.iter_modules(validation.__path__)
        if module.name != "__main__"
    )
    topics = {m.__name__.removeprefix("validation."): m for m in modules if hasattr(m, "measure")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(topics))
    parser.add_argument("--quick", action="store_true", help="small worlds, as in the tests")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(topics):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")

    console = Console(markup=False, width=None if sys.stdout.isatty() else 170)
    missed = 0
    for topic in arguments.topics or topics:
        table = Table("Measure", "Target", "Ours", "", "Textbook", "scikit-learn", title=topic)
        for found in topics[topic].measure(arguments.quick):
            verdict = "" if found.met is None else "met" if found.met else "MISSED"
            missed += verdict == "MISSED"
            table.add_row(
                found.measure, found.target, found.ours, verdict, found.textbook, found.scikit_learn
            )
        console.print(table)
    console.print(f"{missed} missed.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
