"""The flags that say how to read logs, and the sources and the config that they make."""

import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from ledger_pipelines.cli.options import Body, together
from ledger_pipelines.cli.terminal import Row
from ledger_pipelines.clock import today
from ledger_pipelines.errors import UsageError

if TYPE_CHECKING:
    from ledger_pipelines.config import Config
    from ledger_pipelines.config.sources import Source
    from ledger_pipelines.operations.check.reading import ReadLogs


def _encoding(name: str) -> str:
    """Return the name if a source may have it. Click turns a ValueError into a usage error."""
    from ledger_pipelines.config.sources import Source

    Source(kind="decisions", path=".", encoding=name)
    return name


def repeatable(flag: str, metavar: str, text: str) -> Body:
    """Return a flag that may be given several times."""
    return click.option(flag, metavar=metavar, multiple=True, help=f"{text} Repeatable.")


#: The flags that say how to read the logs. Most have the name of a key of `Source`.
mapping_options = together(
    repeatable("--outcomes", "PATH", "A file, folder or glob of outcomes."),
    repeatable(
        "--column",
        "FIELD=SOURCE",
        "Read a field from another column; signals.NAME=SOURCE makes a signal.",
    ),
    repeatable("--set", "FIELD=VALUE", "Give a field that the files lack."),
    click.option(
        "--scale",
        type=click.Choice(["1", "100", "log"]),
        help="The scale of claimed_confidence. Else inferred, and remembered.",
    ),
    repeatable("--key", "COLUMN", "A column that tells rows with one id apart."),
    repeatable("--correct", "WORD", "A verdict word that means right."),
    repeatable("--wrong", "WORD", "A verdict word that means wrong."),
    repeatable("--void", "WORD", "A verdict word that annuls the decision."),
    click.option(
        "--match", metavar="ANSWER=KEY", help="Grade each row by whether two columns agree."
    ),
    click.option(
        "--blank-key",
        type=click.Choice(["pending", "none"]),
        help="A blank key is not graded yet (the default), or the right answer is blank.",
    ),
    click.option("--answer-key", metavar="FILE", help="A second file that has the key."),
    click.option("--on", metavar="COLUMN", help="The column that joins the answer key."),
    click.option(
        "--predicts",
        metavar="COLUMN",
        help="The claim is the chance that this column is true; or the true one of --choices.",
    ),
    click.option(
        "--choices",
        metavar="PATTERN",
        help="One probability for each option, in columns such as 'p_*' or in one object.",
    ),
    repeatable("--level", "WORD=CLAIM", "A confidence word and its claim."),
    click.option(
        "--no-confidence", is_flag=True, default=None, help="The agent states no confidence."
    ),
    click.option(
        "--records", metavar="PATH", help="Where a JSON document keeps its records: run.rows."
    ),
    click.option(
        "--date-order",
        type=click.Choice(["day_first", "month_first"]),
        help="How to read 01/02/2026, where a file's other dates do not say.",
    ),
    click.option(
        "--encoding",
        type=_encoding,
        metavar="NAME",
        help="The text encoding, such as windows-1251.",
    ),
    click.option(
        "--exact/--no-exact",
        default=None,
        help="Whether these sources' verdicts come from an answer key or a test. Remembered.",
    ),
    click.option(
        "--window-days",
        type=click.IntRange(0, 36_500),
        metavar="N",
        help="Days that the tables cover; 0 means all. Else the config's, else 90.",
    ),
)


def given(flags: Row) -> Row:
    """Return the flags that the user set."""
    return {name: value for name, value in flags.items() if value not in (None, (), "")}


def with_overrides(config: "Config", flags: Row) -> "Config":
    """Return the config with the window, tolerance and scheduler that the flags set."""
    if (days := flags.get("window_days")) is not None:
        config = replace(config, window_days=days)
    if (scheduler := flags.get("scheduler")) is not None:
        config = replace(config, engine=replace(config.engine, scheduler=scheduler))
    return config.with_tolerance(flags["tolerance"]) if flags.get("tolerance") else config


def read_files(config: "Config", flags: Row) -> "ReadLogs":
    """Return the rows of the files that the flags name, with no lake."""
    from ledger_pipelines.operations.check.reading import read_logs

    config = with_overrides(config, flags)
    sources = sources_of(flags, config)
    with ThreadPoolExecutor(1) as background:
        # Polars and SciPy load while DuckDB reads the logs.
        background.submit(importlib.import_module, "ledger_pipelines.operations.check.answer")
        return read_logs(config, sources, flags["as_of"] or today(), Path.cwd())


def sources_of(flags: Row, config: "Config") -> list["Source"]:
    """Return the sources that the flags name, else the config's, with the flags' settings."""
    from ledger_pipelines.config.sources import Source
    from ledger_pipelines.ingest.recipe import KINDS_OF_KEY
    from ledger_pipelines.store.own_config import is_same_source

    flags = given(flags)
    kinds: tuple[Any, ...] = ("decisions", "outcomes", "sqlite")
    named = [Source(kind=kind, path=path) for kind in kinds for path in flags.get(kind, ())]
    # A source of the config is read as the config says, also when a flag names it.
    named = [next((own for own in config.sources if is_same_source(own, s)), s) for s in named]
    sources = named or config.sources
    if "exact" in flags and not sources:
        raise UsageError(
            f"--{'' if flags['exact'] else 'no-'}exact is about the sources of this run, and it "
            "has none. Name them with --decisions or --outcomes, also if they were read before."
        )
    for flag, key in (("column", "columns"), ("set", "set"), ("level", "levels")):
        flags[key] = _pairs(f"--{flag}", flags.get(flag, ()))
    if flags.get("scale", "log") != "log":
        flags["scale"] = int(flags["scale"])
    for key, takers in KINDS_OF_KEY.items():
        if key in flags and not any(source.kind in takers for source in sources):
            flag = key.replace("_", "-")
            raise UsageError(f"--{flag} is for files of {' or '.join(takers)}; this run has none.")

    def with_flags(source: Source) -> Source:
        """Return a source with the flags that its kind takes. Pairs and words add to its own."""
        changes = {}
        for key in flags.keys() & Source.__struct_fields__:
            own, value = getattr(source, key), flags[key]
            if source.kind not in KINDS_OF_KEY.get(key, [source.kind]):
                continue
            if key in ("correct", "wrong", "void"):
                value = (*own, *value)
            changes[key] = own | value if isinstance(value, dict) else value
        return replace(source, **changes)

    return [with_flags(source) for source in sources]


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """Return the fields and values of a repeatable FIELD=VALUE flag."""
    pairs: dict[str, str] = {}
    for pair in texts:
        field, _, value = pair.partition("=")
        if not field or not value:
            example = "high=0.9" if flag == "--level" else "agent_id=model"
            raise UsageError(f"{flag} {pair} needs a field, `=` and a value: {flag} {example}")
        if pairs.setdefault(field, value) != value:
            raise UsageError(f"{flag} gives {field} twice. Keep one.")
    return pairs
