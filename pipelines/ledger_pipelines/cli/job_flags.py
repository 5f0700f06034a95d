"""The flags that `run`, `backfill` and `check` share, and the work that follows from them."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from datetime import date
from typing import TYPE_CHECKING, Literal

import click

from ledger_pipelines.cli.options import Body, json_option, lake_flags, lake_options, open_project
from ledger_pipelines.errors import UsageError

if TYPE_CHECKING:
    from ledger_pipelines.config import Config
    from ledger_pipelines.config.sources import Source

_ALERTS_OPEN, _FILE_REFUSED = 3, 4


@dataclass(frozen=True)
class JobFlags:
    config_file: str | None = None
    lake_dir: str | None = None
    decisions: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()
    sqlite: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()
    scale: Literal["1", "100", "log"] | None = None
    correct: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    void: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    match: str | None = None
    predicts: str | None = None
    blank_key: Literal["pending", "none"] | None = None
    answer_key: str | None = None
    on: str | None = None
    choices: str | None = None
    levels: tuple[str, ...] = ()
    no_confidence: bool = False
    records: str | None = None
    date_order: Literal["day_first", "month_first"] | None = None
    encoding: str | None = None
    exact: bool | None = None
    window_days: int | None = None
    tolerance: float | None = None
    scheduler: str | None = None
    as_json: bool = False
    fail_on_alert: bool = False
    dry_run: bool = False


def job_options(body: Body) -> Body:
    """Add the flags that `JobFlags` holds."""
    options = [
        lake_options,
        _repeatable("--decisions", "decisions", "PATH", "A file, folder or glob of decisions."),
        _repeatable("--sqlite", "sqlite", "FILE", "A ledger kept in SQLite."),
        mapping_options,
        click.option(
            "--scheduler",
            metavar="ADDRESS",
            help="A Dask scheduler whose workers share the lake's storage.",
        ),
        json_option,
        click.option("--fail-on-alert", is_flag=True, help="Exit with 3 when alerts are open."),
    ]
    return _with_options(body, options)


def mapping_options(body: Body) -> Body:
    """Add the flags that say how to read the logs, which `check` takes too."""
    options = [
        _repeatable("--outcomes", "outcomes", "PATH", "A file, folder or glob of outcomes."),
        _repeatable(
            "--column",
            "columns",
            "FIELD=SOURCE",
            "Read a field from another column; signals.NAME=SOURCE makes a signal.",
        ),
        _repeatable("--set", "constants", "FIELD=VALUE", "Give a field that the files lack."),
        click.option(
            "--scale",
            type=click.Choice(["1", "100", "log"]),
            help="The scale of claimed_confidence. Else inferred, and remembered.",
        ),
        _repeatable("--key", "key", "COLUMN", "A column that tells rows with one id apart."),
        _repeatable("--correct", "correct", "WORD", "A verdict word that means right."),
        _repeatable("--wrong", "wrong", "WORD", "A verdict word that means wrong."),
        _repeatable("--void", "void", "WORD", "A verdict word that annuls the decision."),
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
        _repeatable("--level", "levels", "WORD=CLAIM", "A confidence word and its claim."),
        click.option("--no-confidence", is_flag=True, help="The agent states no confidence."),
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
    ]
    return _with_options(body, options)


def _encoding(name: str) -> str:
    """Return the name if a source may have it. Click turns a ValueError into a usage error."""
    from ledger_pipelines.config.sources import Source

    Source(kind="decisions", path=".", encoding=name)
    return name


def _repeatable(flag: str, name: str, metavar: str, text: str) -> object:
    """Return a flag that may be given several times."""
    return click.option(flag, name, metavar=metavar, multiple=True, help=f"{text} Repeatable.")


def _with_options(body: Body, options: Sequence[object]) -> Body:
    """Add the options, which help then lists in this order."""
    for option in reversed(options):
        body = option(body)  # type: ignore[operator]
    return body


def run_job(flags: JobFlags, days: Sequence[date], *, ingest_day: date, notify: bool) -> None:
    """Ingest, build `days`, print the findings and exit with the job's status."""
    from msgspec.structs import replace

    from ledger_pipelines import night
    from ledger_pipelines.cli import terminal
    from ledger_pipelines.store.own_config import origin_of, require_own_settings

    config, lake = open_project(flags.config_file, flags.lake_dir)
    sources = sources_of(flags, config)
    origin, dry_run = origin_of(lake, flags.config_file), flags.dry_run
    if origin.file and not dry_run:
        require_own_settings(lake, config, sources, flags.window_days, days[-1])
    if flags.window_days is not None:
        config = replace(config, window_days=flags.window_days)
    if flags.tolerance is not None:
        if not flags.dry_run:
            raise UsageError(
                "--tolerance only tries a value, so add --dry-run. A run that publishes follows "
                f"the config: to adopt it, put `tolerance = {flags.tolerance:g}` at the top of "
                "ledger.toml."
            )
        config = config.with_tolerance(flags.tolerance)
    if flags.scheduler is not None:
        config = replace(config, engine=replace(config.engine, scheduler=flags.scheduler))
    with night.rehearsal(lake, config, sources, origin) if dry_run else nullcontext(lake) as target:
        with terminal.progress() as progress:
            read, built = night.run(
                target,
                config,
                sources,
                days,
                origin=None if dry_run else origin,
                ingest_day=ingest_day,
                notify=notify and not dry_run,
                progress=progress,
                lake_flags=lake_flags(flags.config_file, flags.lake_dir),
            )

        from ledger_pipelines.cli import summary
        from ledger_pipelines.operations.production import production_change
        from ledger_pipelines.outputs.findings import read_findings

        findings, delivery = read_findings(built.build), built.delivery
        change = production_change(target, config, built)
        fails = flags.fail_on_alert and bool(findings.alerts)
        if flags.as_json:
            document = summary.as_json(lake, read, built, findings)
            document["dry_run"] = dry_run
            document["production"] = asdict(change) if change else None
            terminal.print_json(document | {"delivery": asdict(delivery) if delivery else None})
        else:
            summary.show(
                lake,
                read,
                built,
                findings,
                days,
                change,
                flags=built.lake_flags,
                dry_run=dry_run,
            )
            if delivery:
                terminal.say(f"Webhook: {delivery}", "red" if delivery.error else "")
            if fails:
                summary.show_failure(findings, _ALERTS_OPEN, built.lake_flags)
    if delivery and delivery.error and not sys.stdout.isatty():
        # A scheduler that discards the output still mails what is written here.
        click.echo(f"Warning: {delivery}", err=True)
    if fails:
        raise click.exceptions.Exit(_ALERTS_OPEN)
    if night.refusals(read):
        raise click.exceptions.Exit(_FILE_REFUSED)


def sources_of(flags: JobFlags, config: "Config") -> list["Source"]:
    """Return the sources that the flags name, else the config's, with the flags' settings."""
    from msgspec.structs import replace

    from ledger_pipelines.config.sources import Source
    from ledger_pipelines.ingest.recipe import KINDS_OF_KEY
    from ledger_pipelines.store.own_config import is_same_source

    named = [
        *(Source(kind="decisions", path=path) for path in flags.decisions),
        *(Source(kind="outcomes", path=path) for path in flags.outcomes),
        *(Source(kind="sqlite", path=path) for path in flags.sqlite),
    ]
    # A source of the config is read as the config says, also when a flag names it.
    named = [next((own for own in config.sources if is_same_source(own, s)), s) for s in named]
    if flags.exact is not None and not (named or config.sources):
        raise UsageError(
            f"--{'' if flags.exact else 'no-'}exact is about the sources of this run, and it has "
            "none. Name them with --decisions or --outcomes, also if they were read before."
        )
    columns, constants = _pairs("--column", flags.columns), _pairs("--set", flags.constants)
    kinds = {source.kind for source in named or config.sources}
    for key, takers in KINDS_OF_KEY.items():
        if getattr(flags, key, None) and kinds.isdisjoint(takers):
            flag = key.replace("_", "-")
            raise UsageError(f"--{flag} is for files of {' or '.join(takers)}; this run has none.")
    scale = int(flags.scale) if flags.scale and flags.scale != "log" else flags.scale
    return [
        replace(
            source,
            columns=source.columns | columns,
            set={**source.set, **constants},
            levels={**source.levels, **_pairs("--level", flags.levels)},
            no_confidence=source.no_confidence or flags.no_confidence,
            scale=scale or source.scale,
            date_order=flags.date_order or source.date_order,
            encoding=flags.encoding or source.encoding,
            correct=(*source.correct, *flags.correct),
            wrong=(*source.wrong, *flags.wrong),
            void=(*source.void, *flags.void),
            exact=source.exact if flags.exact is None else flags.exact,
            **{
                key: getattr(flags, key)
                for key, takers in KINDS_OF_KEY.items()
                if source.kind in takers and getattr(flags, key)
            },
        )
        for source in named or config.sources
    ]


def _pairs(flag: str, given: Sequence[str]) -> dict[str, str]:
    """Return the fields and values of a repeatable FIELD=VALUE flag."""
    pairs: dict[str, str] = {}
    for pair in given:
        field, _, value = pair.partition("=")
        if not field or not value:
            example = "high=0.9" if flag == "--level" else "agent_id=model"
            raise UsageError(f"{flag} {pair} needs a field, `=` and a value: {flag} {example}")
        if pairs.setdefault(field, value) != value:
            raise UsageError(f"{flag} gives {field} twice. Keep one.")
    return pairs
