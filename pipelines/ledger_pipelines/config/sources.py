"""Where the logs are, and how to read them."""

from typing import Literal

from ledger_pipelines.config.section import Section


class Source(Section, frozen=True):
    #: What the files hold.
    kind: Literal["decisions", "outcomes", "sqlite", "langfuse", "otlp", "phoenix", "mlflow"]
    #: A file, folder or glob, relative to the config file, or an fsspec address.
    path: str
    #: The scale of `claimed_confidence`. Left out, it is inferred and remembered.
    scale: Literal[1, 100] | None = None
    #: Fields to read from columns of another name.
    columns: dict[str, str] = {}
    #: Values for fields that the files lack.
    set: dict[str, str] = {}


class Ingest(Section, frozen=True):
    """Settings for all sources."""
