"""Turns rows of decisions and their signals into arrays, one group at a time."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Self, TypeVar

import numpy as np
import polars as pl

from confidence_ledger import checks
from ledger_calibration.arrays.segments import Bools, Floats, Ints
from ledger_pipelines.engine import literal
from ledger_pipelines.models.inputs import GROUP, Inputs

Key = tuple[str, str]

#: Where decisions make up signal names as they go, only the commonest are read.
_MOST_NAMES = 256
#: At most this many names are parsed in bulk.
_COMMON_NAMES = 32
#: Groups are read in batches of about this many rows, so that working memory stays small.
_BATCH_ROWS = 250_000
#: A signal was added or retired when a run of decisions that should have held this many has none.
_EXPECTED = 20


@dataclass(frozen=True)
class SignalRows:
    """Some of a group's decisions, with all that it takes to score them again."""

    names: tuple[str, ...]
    #: A row per name and a column per decision; NaN where missing.
    values: Floats
    #: Microseconds since the epoch.
    decided_at: Ints
    #: A hash that assigns folds, the same for all of an item's decisions.
    shuffle: Ints
    #: NaN where no claim was made.
    claim: Floats

    def __len__(self) -> int:
        return len(self.claim)

    @cached_property
    def present(self) -> Bools:
        """Return whether each signal was logged with each decision."""
        return ~np.isnan(self.values)

    @cached_property
    def has_signals(self) -> Bools:
        """Return whether each decision has any signal."""
        found: Bools = np.logical_or.reduce(self.present)
        return found

    @cached_property
    def outside(self) -> Bools:
        """Return whether each value lies outside 0 to 1, where no weighted mean can take it."""
        return (self.values < 0) | (self.values > 1)

    def where(self, keep: Bools) -> Self:
        """Return only the decisions that `keep` marks."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Ints) -> Self:
        """Return these decisions, in this order."""
        arrays = (getattr(self, field.name).take(rows, axis=-1) for field in fields(self)[1:])
        return type(self)(self.names, *arrays)

    def without(self, names: Collection[str]) -> Self:
        """Return the same decisions, as if these signals had never been logged."""
        kept = [row for row, name in enumerate(self.names) if name not in names]
        if len(kept) == len(self.names):
            return self
        return replace(self, names=tuple(self.names[row] for row in kept), values=self.values[kept])


@dataclass(frozen=True)
class Sample(SignalRows):
    """A group's rows of `signal_sample`, oldest first. That table describes the fields."""

    item: Ints
    #: The number that a `ProfileReader` gave the version.
    profile_version: Ints
    weight: Floats
    correct: Floats
    stands_for: Floats
    forced: Bools
    settled: Bools
    from_scorer: Bools

    @cached_property
    def complete(self) -> bool:
        """Return whether every decision has every signal."""
        return bool(self.present.all())

    @property
    def claimed(self) -> "Sample":
        """Return the decisions that made a claim, with the signals that any of them has."""
        rows = self.where(~np.isnan(self.claim))
        return rows.without([*compress(self.names, rows.present.sum(axis=1) == 0)])

    def fittable(self, first: int = 0) -> Bools:
        """Return which decisions from the `first` on have signals and a verdict, and were not forced."""
        fittable = (self.weight > 0) & self.has_signals & ~self.forced
        fittable[:first] = False
        return fittable

    def first_complete(self, names: Iterable[str]) -> tuple[int, int | None]:
        """Return the position and time of the first decision after these signals began to be logged.

        Earlier ones cannot be replayed: without the signal, their scores are not those of tomorrow.
        The time is None if no decision is earlier.
        """
        rows = [self.names.index(name) for name in names if name in self.names]
        if self.complete or not rows:
            return 0, None
        with_signals = np.flatnonzero(self.has_signals)
        if not (run := _opening_absence(self.present[rows][:, with_signals]).max()):
            return 0, None
        return int(with_signals[run]), int(self.decided_at[with_signals[run]])

    def retired_signals(self) -> tuple[str, ...]:
        """Return the signals that used to be logged and no longer are."""
        if self.complete:
            return ()
        return tuple(compress(self.names, _opening_absence(self.present[:, ::-1])))

    def often_lacking(self, enough: int) -> tuple[tuple[str, ...], ...]:
        """Return the sets of signals that `enough` of the graded decisions lacked together."""
        if self.complete:
            return ()
        graded = self.fittable()
        lacked, which = np.unique(~self.present[:, graded], axis=1, return_inverse=True)
        counts = np.bincount(which.ravel(), self.stands_for[graded], lacked.shape[1])
        sets = (tuple(compress(self.names, column)) for column in lacked.T[counts >= enough])
        return tuple(filter(None, sets))


def _opening_absence(present: Bools) -> Ints:
    """Return for how many decisions each signal is missing at first, or 0 if chance explains it."""
    if not present.size:
        return np.zeros(len(present), dtype=np.int64)
    run = present.argmax(axis=1)
    rate = present.sum(axis=1) / (present.shape[1] - run + 10)
    return np.where(run * rate > _EXPECTED, run, 0)


Rows = TypeVar("Rows", bound=SignalRows)


def read_groups(
    inputs: Inputs, table: pl.DataFrame, kind: type[Rows]
) -> Iterator[list[tuple[Key, Rows]]]:
    """Yield every group's rows as a `kind`, a batch of groups at a time.

    The table is sorted by group. It has `signals`, and a column for each further field of `kind`.
    """
    starts = table.select(pl.any_horizontal(pl.col(GROUP).ne_missing(pl.col(GROUP).shift())))
    bounds = np.append(np.flatnonzero(starts.to_series()), table.height)
    batches = np.flatnonzero(np.diff(bounds[:-1] // _BATCH_ROWS, prepend=-1))
    for first, last in pairwise([*batches, len(bounds) - 1]):
        rows, own = table[bounds[first] : bounds[last]], bounds[first : last + 1] - bounds[first]
        arrays = [rows[field.name].to_numpy() for field in fields(kind)[2:]]
        keys, signals = rows.select(GROUP)[own[:-1]].rows(), _signals(inputs, rows["signals"], own)
        yield [
            (key, kind(names, values, *(array[low:high] for array in arrays)))
            for key, (low, high), (names, values) in zip(keys, pairwise(own), signals, strict=True)
        ]


def _signals(
    inputs: Inputs, texts: pl.Series, bounds: Ints
) -> Iterator[tuple[tuple[str, ...], Floats]]:
    """Yield each group's signal names in alphabetical order, and a row of values for each."""
    common, unusual = _common_signals(inputs, texts)
    for low, high in pairwise(bounds):
        uses = Counter({name: np.sum(~np.isnan(row[low:high])) for name, row in common.items()})
        # The few decisions that have other names are parsed one by one.
        others = {row: _parsed(texts[int(low + row)]) for row in np.flatnonzero(unusual[low:high])}
        uses.update(name for logged in others.values() for name in logged)
        commonest = sorted(filter(None, +uses), key=lambda name: (-uses[name], name))
        names = sorted(commonest[:_MOST_NAMES])
        values = np.full((len(names), high - low), np.nan)
        rows = dict(zip(names, values, strict=True))
        for name in rows.keys() & common.keys():
            rows[name][:] = common[name][low:high]
        for row, logged in others.items():
            for name in logged.keys() & rows.keys():
                rows[name][row] = logged[name]
        yield tuple(names), values


def _parsed(text: str) -> dict[str, float]:
    """Return the signals that one decision has, under the names as the scorer spells them."""
    return {checks.signal_name(n): v for n, v in json.loads(text).items() if v is not None}


def _common_signals(inputs: Inputs, texts: pl.Series) -> tuple[dict[str, Floats], Bools]:
    """Return the values under the commonest names, and which decisions have others.

    Told the names, DuckDB parses JSON several times as quickly.
    """
    probes = texts.drop_nulls().gather_every(len(texts) // 200 + 1)
    counts = Counter(name for text in probes for name in json.loads(text))
    # DuckDB takes two names that differ only in case for one.
    names = {
        n.lower(): n
        for n, _ in counts.most_common(_COMMON_NAMES)
        if n == checks.signal_name(n) != ""
    }
    numbers = texts.str.count_matches('":', literal=True).fill_null(0)
    if not names:
        return {}, numbers.to_numpy() > 0
    shape = literal(json.dumps(dict.fromkeys(names.values(), "double")))
    found = inputs.query(
        f"select unnest(from_json(signals, {shape})) from texts", texts=texts.to_frame()
    )
    unread = numbers - found.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    if unread.sum():
        unread -= texts.str.count_matches('": ?null').fill_null(0)
    return {
        name: each.to_numpy() for name, each in zip(names.values(), found, strict=True)
    }, unread.to_numpy() > 0
