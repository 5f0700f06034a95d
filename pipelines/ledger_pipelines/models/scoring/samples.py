"""Turns rows of decisions and their signals into arrays, one group at a time."""

import json
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Self, TypeVar

import numpy as np
import polars as pl

from confidence_ledger import checks
from ledger_calibration.arrays.segments import Bools, Floats, Ints
from ledger_pipelines.models.inputs import GROUP

Key = tuple[str, str]

#: Where decisions make up signal names as they go, only the commonest are read.
_MOST_NAMES = 256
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
        return rows.without([*compress(self.names, ~rows.present.any(axis=1))])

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


def read_groups(table: pl.DataFrame, kind: type[Rows]) -> Iterator[list[tuple[Key, Rows]]]:
    """Yield every group's rows as a `kind`, a batch of groups at a time.

    The table is sorted by group. It has `signals`, and a column for each further field of `kind`.
    """
    starts = table.select(pl.any_horizontal(pl.col(GROUP).ne_missing(pl.col(GROUP).shift())))
    bounds = np.append(np.flatnonzero(starts.to_series()), table.height)
    batches = np.flatnonzero(np.diff(bounds[:-1] // _BATCH_ROWS, prepend=-1))
    for first, last in pairwise([*batches, len(bounds) - 1]):
        rows, own = table[bounds[first] : bounds[last]], bounds[first : last + 1] - bounds[first]
        arrays = [rows[field.name].to_numpy() for field in fields(kind)[2:]]
        keys, signals = rows.select(GROUP)[own[:-1]].rows(), _signals(rows["signals"], own)
        yield [
            (key, kind(names, values, *(array[low:high] for array in arrays)))
            for key, (low, high), (names, values) in zip(keys, pairwise(own), signals, strict=True)
        ]


def _signals(texts: pl.Series, bounds: Ints) -> Iterator[tuple[tuple[str, ...], Floats]]:
    """Yield each group's signal names in alphabetical order, and a row of values for each."""
    counts, names, codes, values = _parsed(texts)
    offsets = np.append(0, counts.cumsum())
    for low, high in pairwise(bounds):
        own = slice(offsets[low], offsets[high])
        uses = np.bincount(codes[own], minlength=len(names))
        uses[0] = 0  # The scorer would refuse such a name.
        read = np.sort(np.argsort(-uses, kind="stable")[: min(np.count_nonzero(uses), _MOST_NAMES)])
        # Names that are not read all go to one spare row.
        row_of = np.full(len(names), len(read))
        row_of[read] = np.arange(len(read))
        matrix = np.full((len(read) + 1, high - low), np.nan)
        matrix[row_of.take(codes[own]), np.arange(high - low).repeat(counts[low:high])] = values[
            own
        ]
        used = np.flatnonzero(~np.isnan(matrix[:-1]).all(axis=1))
        yield tuple(names[code] for code in read[used]), matrix[used]


def _parsed(texts: pl.Series) -> tuple[Ints, list[str], Ints, Floats]:
    """Return the pairs in JSON objects of numbers, end to end, whatever names they use.

    That is each object's number of pairs, the names as the scorer spells them with "" first, and
    each pair's place among the names and its value.
    """
    # With no escaped quote left, every quote begins or ends a name.
    unescaped = texts.str.replace_many([r"\\", r"\""], [r"\u005c", r"\u0022"])
    parts = unescaped.fill_null("").str.strip_prefix('{"').str.split('"')
    counts = parts.list.len().to_numpy().astype(np.int64) // 2
    flat = parts.filter(counts > 0).explode()
    logged = flat.gather_every(2).to_arrow().dictionary_encode()
    spelled = [
        checks.signal_name(json.loads(f'"{name}"')) for name in logged.dictionary.to_pylist()
    ]
    names = sorted({"", *spelled})
    codes = np.array([bisect_left(names, name) for name in spelled], dtype=np.int64)
    values = flat.gather_every(2, 1).str.strip_chars(":,} ").cast(pl.Float64, strict=False)
    return counts, names, codes.take(pl.Series(logged.indices).to_numpy()), values.to_numpy()
