"""Prints each target beside what was measured: `python -m validation [--quick] [TOPIC ...]`."""

import argparse
import importlib
import pkgutil
import sys
from pathlib import Path

import msgspec
from rich.console import Console
from rich.table import Table

import validation

#: A saved run: for each topic and measure, the figures of the rows of that name.
_Run = dict[str, dict[str, list[str]]]


def _read(path: Path) -> _Run:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Run)
    except (OSError, msgspec.DecodeError) as error:
        raise ValueError(f"{path} is not a run that --save wrote: {error}") from error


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
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the figures in this file")
    parser.add_argument("--beside", type=Path, metavar="FILE", help="show a saved run beside ours")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(topics):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")

    try:
        earlier = _read(arguments.beside) if arguments.beside else {}
        # A file keeps the topics that are not run again.
        saved = _read(arguments.save) if arguments.save and arguments.save.exists() else {}
    except ValueError as error:
        parser.error(str(error))

    console = Console(markup=False, width=None if sys.stdout.isatty() else 200)
    beside = [arguments.beside.stem] if arguments.beside else []
    missed = 0
    for topic in arguments.topics or topics:
        table = Table(
            "Measure", "Target", *beside, "Ours", "", "Textbook", "scikit-learn", title=topic
        )
        figures = saved[topic] = {}
        for found in topics[topic].measure(arguments.quick):
            verdict = "" if found.met is None else "met" if found.met else "MISSED"
            missed += verdict == "MISSED"
            # Rows of one name are paired in their order.
            before = earlier.get(topic, {}).get(found.measure, [])
            ours = figures.setdefault(found.measure, [])
            shown = [before[len(ours)] if len(ours) < len(before) else "" for _ in beside]
            ours.append(found.ours)
            others = found.textbook, found.scikit_learn
            table.add_row(found.measure, found.target, *shown, found.ours, verdict, *others)
        console.print(table)
        if arguments.save:
            arguments.save.write_bytes(msgspec.json.format(msgspec.json.encode(saved)))
    console.print(f"{missed} missed.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
