"""Certifies zone floors by Learn-then-Test (Angelopoulos et al., 2021).

Each band's floor is a hypothesis: "the decisions from here to the zone's top are wrong more often
than tolerated". The floors are walked downwards. Parts of the error level are handed out at a few
floors chosen without looking at outcomes; the level is carried on while exact binomial tests
reject, and lost when one does not. So the chance of certifying any bad floor is at most the level.

The job looks again every night, and some night would be lucky. So a floor is opened or lowered only
by a walk at a much stricter level, and the usual one serves to keep or raise a floor in force.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import betainc, betaincinv

from ledger_calibration.arrays.segments import Bools, Floats, Ints, ratio, sum_groups
from ledger_calibration.floors.bands import Bands

#: A floor is not tested while a stretch of its zone has no label and holds more than this share
#: of the zone's decisions, or more than this many labels should have covered.
_UNSEEN_SHARE, _UNSEEN_LABELS = 0.05, 10
#: Where the level goes when a certified floor is in force: (share of its coverage, part).
_AROUND_THE_FLOOR = ((0.7, 0.1), (1.0, 0.9))
#: Sample sizes tried when saying how many labels a floor would take.
_SIZES = 1.03 ** np.arange(400)


@dataclass(frozen=True)
class FloorPolicy:
    """How sure a certificate must be, and how readily a floor moves."""

    #: The level of the walk that keeps a floor in force, or opens one at a single look.
    level: float
    #: Walks begin at the first floors that cover these shares of the traffic,
    start_shares: tuple[float, ...]
    #: with at least this many effective labels.
    min_labels: float
    #: A floor in force that still passes is lowered only to gain this share of the traffic.
    min_gain: float
    #: Below the top zone, no floor goes where errors exceed this multiple of the tolerance.
    edge_factor: float
    #: The level of the walk that opens or lowers a floor on a record that grows.
    move_level: float


@dataclass(frozen=True)
class ZoneQuestion:
    """What a floor is sought for. Each array has an entry per group."""

    #: No floor goes under this.
    lowest: float
    top_zone: bool
    #: The zone's errors count against all of the group's decisions, and not only its own.
    of_all: bool
    tolerance: Floats
    #: The zone ends here.
    ceiling: Floats
    #: The floor now, or NaN,
    in_force: Floats
    #: and whether it came from an earlier certificate.
    certified_before: Bools
    #: The record has no dates, so it is looked at once.
    one_look: Bools

    def of_groups(self, groups: Ints) -> "ZoneQuestion":
        """Return the same question for these groups."""
        arrays = (getattr(self, field.name)[groups] for field in fields(self)[3:])
        return ZoneQuestion(self.lowest, self.top_zone, self.of_all, *arrays)


@dataclass(frozen=True)
class Doubts:
    """Verdicts that are missing, and that count as errors since nothing shows that they are not."""

    #: Skipped decisions count so once they are more than this share of a zone.
    skipped_allowance: Floats
    #: For each group, the labels that were lost on their way into the ledger.
    lost: Floats


@dataclass(frozen=True)
class Certificate:
    """One zone, with an entry per group. Its figures are NaN where no floor is certified."""

    floor: Floats
    #: Of all the group's decisions.
    share: Floats
    error_rate: Floats
    count: Floats
    #: 0 with a floor; NaN when no number would do at the error rate seen so far.
    labels_needed: Floats
    #: Whether any decision could fall in the zone.
    has_traffic: Bools
    #: Whether every floor was held back by a stretch of scores that nobody reviews.
    unreviewed: Bools
    #: The labels that a floor would take if there were none yet.
    labels_afresh: Floats
    #: `labels_needed` if the error rate is one standard error lower than seen, and one higher.
    labels_needed_low: Floats
    labels_needed_high: Floats

    @classmethod
    def closed(cls, n_groups: int) -> "Certificate":
        """Return a certificate with no floor for any group."""
        unknown, yes = np.full(n_groups, np.nan), np.ones(n_groups, dtype=np.bool_)
        return cls(
            unknown, unknown, unknown, unknown, unknown, yes, ~yes, unknown, unknown, unknown
        )

    def of_groups(self, groups: Ints) -> "Certificate":
        """Return the entries of these groups."""
        return Certificate(*(getattr(self, field.name)[groups] for field in fields(self)))

    def updated(self, groups: Ints, other: "Certificate") -> "Certificate":
        """Return the certificate with the entries of these groups taken from `other`."""
        merged = Certificate(*(getattr(self, field.name).copy() for field in fields(self)))
        for field in fields(self):
            getattr(merged, field.name)[groups] = getattr(other, field.name)
        return merged


def binomial_p_value(errors: Floats, size: Floats, tolerance: Floats | float) -> Floats:
    """Return the chance of at most so many errors at the tolerated rate, for any real counts."""
    return np.where(
        errors < size, betainc(np.maximum(size - errors, 1e-9), errors + 1, 1 - tolerance), 1.0
    )


def error_bounds(error_rate: Floats, size: Floats, level: float) -> tuple[Floats, Floats]:
    """Return the lower and upper Clopper–Pearson bounds on each rate, one-sided at `level`."""
    errors = np.clip(error_rate, 0, 1) * size
    low = betaincinv(np.maximum(errors, 1e-9), size - errors + 1, level)
    high = betaincinv(errors + 1, np.maximum(size - errors, 1e-9), 1 - level)
    return np.minimum(low, error_rate), np.maximum(high, error_rate)


def certify(
    bands: Bands,
    zone: ZoneQuestion,
    policy: FloorPolicy,
    doubts: Doubts | None = None,
    *,
    all_checked: bool = False,
) -> Certificate:
    """Return each group's lowest floor whose decisions keep within the zone's tolerance.

    With `all_checked` it is the floor that would hold if people checked all of a judge's verdicts,
    and went on finding what they have found so far.
    """
    groups, tolerance = np.arange(len(zone.ceiling)), zone.tolerance
    bounds = np.column_stack([np.full(len(groups), zone.lowest), zone.ceiling, zone.in_force])
    bottom, top, current = bands.first_reaching(bounds).T
    # Column j stands for the floor that admits the zone's j + 1 highest bands.
    index = top[:, None] - 1 - np.arange(max(int((top - bottom).max(initial=0)), 1))
    exists = index >= bottom[:, None]

    def by_step(column: Floats) -> Floats:
        """Return the value of the band that each floor adds, and 0 past the zone's last."""
        padded = np.concatenate([column, np.zeros((*column.shape[:-1], 1))], axis=-1)
        return padded.take(np.where(exists, index, -1), axis=-1)

    tally = bands.tally.map(lambda sums: by_step(sums).cumsum(axis=-1))
    decisions, count = by_step(bands.decisions).cumsum(axis=1), tally["count"]
    traffic, labels = (
        sum_groups(each, bands.starts) for each in (bands.decisions, bands.tally["count"])
    )
    share = np.minimum(ratio(decisions, traffic[:, None], 0.0), 1)
    tolerated = tolerated_rate(tolerance[:, None], share, zone.of_all)
    estimate = tally.estimate(None if all_checked else tolerated)
    size = tally["decisions"] * (count > 0) if all_checked else estimate.size
    error_rate = np.nan_to_num(estimate.error_rate)
    seen_rate, mature = error_rate, tally["decisions"] + tally["unknown"]
    if doubts is not None:
        skipped = np.minimum(ratio(tally["skipped"], mature, 0.0), 1)
        skipped *= skipped > doubts.skipped_allowance[:, None] + 1e-9
        lost = ratio(doubts.lost[:, None], count + doubts.lost[:, None], 0.0)
        error_rate = 1 - (1 - error_rate) * (1 - skipped) * (1 - lost)
    under_ceiling = bands.between(bands.decisions, np.zeros(len(groups)), zone.ceiling)
    coverage = ratio(decisions, under_ceiling[:, None], 0.0)

    allowed = np.maximum(_UNSEEN_SHARE, _UNSEEN_LABELS / np.maximum(count, 1))
    seen = np.maximum.accumulate(by_step(bands.unseen), axis=1) <= allowed * decisions
    seen &= (count > 0) | (decisions * ratio(labels, traffic, 0.0)[:, None] <= _UNSEEN_LABELS)
    testable = exists & seen & (size >= policy.min_labels - 1e-6)
    sensible, few = exists, size < policy.min_labels
    if zone.of_all:
        error_rate, size = error_rate * share, _size_overall(size, share, tolerated, traffic)
    elif not zone.top_zone:
        sensible = _above_edge(mature * (tolerated * policy.edge_factor - seen_rate))
    held = (current >= bottom) & (current < top)
    held_at = np.where(held, top - 1 - current, 0)
    held &= testable[groups, held_at]
    opening = np.where(zone.one_look, policy.level, min(policy.move_level, policy.level))
    afresh = [(share, opening / len(policy.start_shares)) for share in policy.start_shares]
    passed = _walk(_levels(testable, coverage, afresh), testable, error_rate, size, tolerance)
    if (keeping := held & zone.certified_before).any():
        covered = coverage[groups, held_at, None]
        around = [
            (share * covered, keeping * part * policy.level) for share, part in _AROUND_THE_FLOOR
        ]
        no_lower = testable & (np.arange(index.shape[1]) <= held_at[:, None])
        passed |= _walk(_levels(no_lower, coverage, around), no_lower, error_rate, size, tolerance)
    passed &= sensible

    found: Bools = np.logical_or.reduce(passed, axis=1)
    chosen = passed.shape[1] - 1 - passed[:, ::-1].argmax(axis=1)
    gain = ratio(decisions[groups, chosen] - decisions[groups, held_at], traffic)
    stays = held & passed[groups, held_at] & (gain < policy.min_gain)
    chosen = np.where(stays, held_at, chosen)
    floor = np.where(stays, zone.in_force, by_step(bands.floor)[groups, chosen])

    # With few labels, the best hope lies at the floors where a walk would begin.
    hopes = _levels(exists & seen, coverage, afresh)
    hopes = hopes.cumsum(axis=1) * (hopes > 0) * (sensible | few)
    needed, in_all = _labels_needed(hopes, error_rate, size, coverage, labels, tolerance, policy)

    error = np.sqrt(ratio(tolerance[:, None] * (1 - tolerance[:, None]), size, 0.0))
    fewest, most = (
        _labels_needed(
            hopes * ~np.isnan(needed)[:, None] * ~found[:, None],
            rate,
            size,
            coverage,
            labels,
            tolerance,
            policy,
        )[0]
        for rate in (np.maximum(error_rate - error, 0), error_rate + error * ~few)
    )

    def at_floor(values: Floats) -> Floats:
        """Return each group's value at its certified floor, or NaN if it has none."""
        return np.where(found, values[groups, chosen], np.nan)

    return Certificate(
        floor=np.where(found, floor, np.nan),
        share=at_floor(share),
        error_rate=at_floor(seen_rate),
        count=at_floor(count.round()),
        labels_needed=np.where(found, 0.0, needed),
        has_traffic=decisions[:, -1] > 0,
        unreviewed=(decisions[:, -1] > 0) & ~(exists & seen).any(axis=1),
        labels_afresh=in_all,
        labels_needed_low=fewest,
        labels_needed_high=most,
    )


def attainable_share(bands: Bands, tolerance: Floats, lowest: float, of_all: bool) -> Floats:
    """Return the share of each group's work that many more labels would probably certify."""
    shares = np.full(len(tolerance), np.nan)
    for group, (start, end) in enumerate(zip(bands.starts[:-1], bands.starts[1:], strict=True)):
        above = bands.tally.map(lambda s, a=start, b=end: s[:, a:b][:, ::-1].cumsum(axis=1))  # type: ignore[misc]
        if end > start and above["count"][-1]:
            found, decisions = above.estimate(), bands.decisions[start:end][::-1].cumsum()
            share = decisions / decisions[-1]
            rate = (np.nan_to_num(found.error_rate) * found.size + 0.5) / (found.size + 1)
            within = rate <= 0.85 * tolerated_rate(tolerance[group], share, of_all)
            shares[group] = share[within & (bands.floor[start:end][::-1] >= lowest)].max(initial=0)
    return shares


def tolerated_rate(tolerance: Floats, share: Floats, of_all: bool) -> Floats:
    """Return the highest error rate within a zone that takes this share of a group's decisions."""
    return np.minimum(ratio(tolerance, share, 1.0), 1.0) if of_all else tolerance


def _size_overall(size: Floats, share: Floats, tolerated: Floats, traffic: Floats) -> Floats:
    """Return what a zone's labels are worth for its errors as a share of all decisions.

    That share is s·e, of which the zone's share s is uncertain too. At the tolerated rate e its
    variance is s² e(1 − e) / n + e² s(1 − s) / N.
    """
    rate = np.minimum(tolerated, 0.5)
    variance = ratio(share**2 * rate * (1 - rate), size, np.inf)
    variance += ratio(rate**2 * share * (1 - share), traffic[:, None], 0.0)
    return ratio(share * rate * (1 - share * rate), variance, 0.0)


def _levels(
    testable: Bools, coverage: Floats, starts: Iterable[tuple[Floats | float, Floats]]
) -> Floats:
    """Return the error level handed out at each floor.

    A start is a share of the traffic and a level for each group.
    It goes to the first floor that covers that share; where none does, to the widest.
    """
    levels = np.zeros(testable.shape)
    widest = np.where(testable, coverage, 0).max(axis=1, keepdims=True)
    for share, level in starts:
        eligible = testable & (coverage >= np.minimum(share, widest) - 1e-9)
        levels[np.arange(len(levels)), eligible.argmax(axis=1)] += level * eligible.any(axis=1)
    return levels


def _walk(levels: Floats, testable: Bools, rate: Floats, size: Floats, tolerance: Floats) -> Bools:
    """Return which floors pass the walk downwards."""
    passing = np.zeros(levels.shape, dtype=np.bool_)
    level = np.zeros(len(levels))
    for step in range(levels.shape[1]):
        level += levels[:, step]
        tested = np.flatnonzero((level > 0) & testable[:, step])
        if len(tested):
            errors = rate[tested, step] * size[tested, step]
            passed = (
                binomial_p_value(errors, size[tested, step], tolerance[tested]) <= level[tested]
            )
            passing[tested, step] = passed
            level[tested] *= passed
    return passing


def _above_edge(surplus: Floats) -> Bools:
    """Return which floors have an error rate within a limit, by the isotonic fit at the floor.

    `surplus` is how many errors under that limit the decisions above each floor are. The fit is
    within the limit on the top stretch with the greatest surplus.
    """
    best = surplus.max(axis=1, keepdims=True)
    peak = (surplus >= best - 1e-6) & (best >= 0)
    return np.logical_or.accumulate(peak[:, ::-1], axis=1)[:, ::-1]


def _labels_needed(
    levels: Floats,
    error_rate: Floats,
    size: Floats,
    coverage: Floats,
    labels: Floats,
    tolerance: Floats,
    policy: FloorPolicy,
) -> tuple[Floats, Floats]:
    """Return how many more labels each group needs until a floor would pass, and how many in all.

    They are taken to be drawn as before, and to err as often. NaN means that no number would do.
    """
    group, step = np.nonzero(levels)
    rate, level, now = error_rate[group, step], levels[group, step], size[group, step]
    tolerance = tolerance[group]
    # A few unlucky labels rule nothing out: ask for enough to test on.
    doubtful = (now < policy.min_labels) & (rate >= tolerance)
    doubtful &= error_bounds(rate, np.maximum(now, 1), policy.level / 2)[0] <= tolerance
    rate = np.where(doubtful, 0.0, rate)
    low, high = np.zeros(len(group), dtype=np.int64), np.full(len(group), len(_SIZES))
    sizes = np.append(max(policy.min_labels, 1) * _SIZES, np.inf)
    while (searching := low < high).any():
        middle = np.minimum((low + high) // 2, len(_SIZES) - 1)
        enough = binomial_p_value(rate * sizes[middle], sizes[middle], tolerance) <= level
        high = np.where(searching & enough, middle, high)
        low = np.where(searching & ~enough, middle + 1, low)
    # Before the zone has labels, suppose that they will be spread evenly over the traffic.
    worth = np.where(now > 0, ratio(now, labels[group]), coverage[group, step])
    more = np.maximum(np.ceil(ratio(sizes[low] - now, worth, np.inf) - 1e-6), 1)
    needed = np.full((2, len(levels)), np.inf)
    np.minimum.at(needed[0], group, more)
    np.minimum.at(needed[1], group, np.ceil(ratio(sizes[low], coverage[group, step], np.inf)))
    needed[np.isinf(needed)] = np.nan
    return needed[0], needed[1]
