"""Failures that are told to the user as a message, never as a traceback."""


class LedgerError(Exception):
    """The work failed. The message says where, and what to do about it."""

    exit_status = 1


class UsageError(LedgerError):
    """A wrong call or config, or nothing usable to read."""

    exit_status = 2
