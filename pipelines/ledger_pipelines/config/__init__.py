"""`ledger.toml`: its keys, their defaults, and how the file is found and read."""

from ledger_pipelines.config.load import load_config
from ledger_pipelines.config.settings import Config

__all__ = ["Config", "load_config"]
