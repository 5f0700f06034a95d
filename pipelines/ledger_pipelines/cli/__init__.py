"""The `confidence-ledger` command.

A command takes its flags, calls the library and prints. It imports the library inside its body, so
that help appears at once.
"""

import gc
import importlib
import os
import sys

import click

from ledger_pipelines.errors import LedgerError, is_disk_failure
from ledger_pipelines.text import printable
from ledger_pipelines.version import __version__

#: The module that has each command, in the order in which help lists them.
_COMMANDS = {
    "demo": "run",
    "check": "check",
    "init": "project",
    **dict.fromkeys(["run", "backfill"], "run"),
    **{name: name for name in ("audit", "compare", "savings", "explain")},
    "changes": "changes",
    "profile": "profile",
    "query": "query",
    **dict.fromkeys(["verify", "withdraw", "erase"], "upkeep"),
    "review": "review",
    "serve": "project",
    "ui": "project",
}

_EXAMPLES = """\b
Examples:
  confidence-ledger demo
  confidence-ledger check eval.csv
  confidence-ledger run --decisions logs/decisions --outcomes logs/outcomes
  confidence-ledger audit invoice-reader --bucket 80

\b
Exit status:
  0  done, also with quarantined rows
  1  failed
  2  a wrong call or config, or nothing usable to read
  3  a gate failed: --fail-on-alert, --fail-under or --fail-if-worse
  4  the day was built, but a file was refused
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names, in the order in which help lists them."""
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return one command, or None for an unknown name."""
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> object:
        """Run a command, and turn a failure that is no fault of ours into a message."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if not (failure := _as_failure(error)):
                raise
            click.echo(f"Error: {printable(str(failure), keep_lines=True)}", err=True)
            ctx.exit(failure.exit_status)


def _as_failure(error: Exception) -> LedgerError | None:
    """Return the message for a failure of the user's or the machine's, or None for our own."""
    import duckdb
    from polars.exceptions import PolarsError

    untouched = "Then try again. What was published stays whole."
    if isinstance(error, LedgerError):
        return error
    if isinstance(error, MemoryError | duckdb.OutOfMemoryException):
        return LedgerError(f"Out of memory. Raise or set `engine.memory_limit`. {untouched}")
    if is_disk_failure(error):
        return LedgerError(
            f"{error}\nCheck disk space, permissions and `confidence-ledger verify`. {untouched}"
        )
    if isinstance(error, duckdb.Error | PolarsError) and "parquet" in str(error).lower():
        return LedgerError(
            f"{str(error).splitlines()[0]}\n`confidence-ledger verify` names any damaged file."
        )
    return None


@click.group(
    "confidence-ledger",
    cls=_Commands,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def cli() -> None:
    """Is an agent's 80% really 80%? Audits confidence against outcomes, and says what to change."""


def main() -> None:
    """Run the command line as a process of its own."""
    # The fits are small, and BLAS threads slow them several times over.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Polars' allocator is told to share one pool, and to give freed memory back without delay.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Collections during imports, and the last one at exit, would take a fifth of a small run.
    gc.set_threshold(200_000)
    try:
        cli()
    finally:
        gc.freeze()
