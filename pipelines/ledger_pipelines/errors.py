"""Failures that are told to the user as a message, never as a traceback."""


class LedgerError(Exception):
    """The work failed. The message says where, and what to do about it."""

    exit_status = 1


class UsageError(LedgerError):
    """A wrong call or config, or nothing usable to read."""

    exit_status = 2


class GateError(LedgerError):
    """The work was done, and its result is one on which the user asked to fail."""

    exit_status = 3


def is_disk_failure(error: Exception) -> bool:
    """Return whether a file could not be read or written, by us, by DuckDB or by Polars."""
    if isinstance(error, LedgerError | BrokenPipeError):
        return False
    from_library = type(error).__name__ == "IOException" or "os error" in str(error)
    return isinstance(error, OSError) or from_library
