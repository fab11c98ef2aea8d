"""Dealing rows into parts so that each part has its share of every label.

Rows are dealt label by label, rarest first (Sechidis, Tsoumakas and Vlahavas, "On the
stratification of multi-label data", 2011). Here all rows of a label are dealt at once, and no
part passes its size. Swaps between the parts then mend what that leaves uneven.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from manylabel._core.errors import InputError
from manylabel._core.types import Array, Sparse

_MOST_SWEEPS = 12
_PARTNERS = 2  # Other parts that each part swaps with, in one sweep.
_POOL, _CANDIDATES = 3000, 96  # Rows of a part that are scored, and the best that may be swapped.
_SIZE_WEIGHT = 10.0  # How much more a part's size counts than a label, where groups force a choice.


def assign_parts(
    positive: Sparse, sizes: Sequence[int], rng: np.random.Generator, groups: Any = None
) -> Array:
    """The part of each row. Without groups, the parts have exactly these ``sizes``."""
    room = np.array(sizes)
    shares = room / room.sum()
    counts = positive.astype(np.float64)
    if groups is None:
        parts = _deal_rows(positive, room, shares, rng)
        _swap(counts, _weights(counts), parts, shares, rng)
        return parts
    group_of = _number_groups(groups, positive.shape[0], len(sizes))
    membership = sparse.csr_array((np.ones(len(group_of)), (group_of, np.arange(len(group_of)))))
    counts = sparse.hstack([membership @ counts, membership.sum(axis=1)[:, None]], format="csr")
    weights = _weights(counts)
    weights[-1] *= _SIZE_WEIGHT * len(weights)
    parts = _deal_groups(counts, weights, room, shares, rng)
    _swap(counts, weights, parts, shares, rng)
    return parts[group_of]


def sizes_of_shares(shares: Sequence[float], n_rows: int) -> list[int]:
    """Whole sizes that add up to ``n_rows``, each as near its share as can be."""
    exact = np.array(shares) / sum(shares) * n_rows
    sizes = np.floor(exact).astype(int)
    sizes[np.argsort(sizes - exact, kind="stable")[: n_rows - sizes.sum()]] += 1
    return [int(size) for size in sizes]


def _weights(counts: Sparse) -> Array:
    """As in a chi-squared statistic, a row too many counts for more where a label is rare."""
    return np.asarray(1 / np.maximum(counts.sum(axis=0), 1))


def _deal_rows(positive: Sparse, room: Array, shares: Array, rng: np.random.Generator) -> Array:
    by_label, n_parts = positive.tocsc(), len(room)
    frequencies = np.diff(by_label.indptr)
    parts = np.full(positive.shape[0], n_parts)  # One past the last part: not dealt yet.
    for label in np.lexsort((rng.random(len(frequencies)), frequencies)):
        rows = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        waiting = rows[parts[rows] == n_parts]
        if not waiting.size:
            continue
        wanted = shares * len(rows) - np.bincount(parts[rows], minlength=n_parts + 1)[:-1]
        tie_break = 1e-3 * (room + rng.random(n_parts)) / (shares * len(parts))
        # A part's first seat is wanted by its whole deficit, its second by one less, and so on.
        seats = np.minimum(room, len(waiting))
        owners = np.repeat(np.arange(n_parts), seats)
        rank = np.arange(len(owners)) - (np.cumsum(seats) - seats)[owners]
        best = np.argsort(rank - (wanted + tie_break)[owners], kind="stable")[: len(waiting)]
        parts[waiting] = rng.permutation(owners[best])
        room = room - np.bincount(owners[best], minlength=n_parts)
    parts[parts == n_parts] = rng.permutation(np.repeat(np.arange(n_parts), room))
    return parts


def _deal_groups(
    counts: Sparse, weights: Array, room: Array, shares: Array, rng: np.random.Generator
) -> Array:
    """Give each group, largest first, to the part that is emptiest of what the group holds."""
    sizes = counts[:, [-1]].toarray().ravel()
    held = np.zeros((counts.shape[1], len(room)))
    parts = np.empty(len(sizes), dtype=np.int64)
    for dealt, group in enumerate(np.lexsort((rng.random(len(sizes)), -sizes))):
        cells = slice(counts.indptr[group], counts.indptr[group + 1])
        columns, amounts = counts.indices[cells], counts.data[cells]
        fullness = (weights[columns] * amounts) @ (held[columns] + amounts[:, None] / 2) / shares
        is_open = held[-1] + sizes[group] <= room
        if (is_empty := held[-1] == 0).sum() == len(sizes) - dealt:
            is_open = is_empty
        parts[group] = part = np.where(is_open | ~is_open.any(), fullness, np.inf).argmin()
        held[columns, part] += amounts
    return parts


def _swap(
    counts: Sparse, weights: Array, parts: Array, shares: Array, rng: np.random.Generator
) -> None:
    """Swap rows between parts to lower the sum of weight * excess**2 / share."""
    n_parts = len(shares)
    members = np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts))[:-1])
    membership = sparse.csr_array((np.ones(len(parts)), (parts, np.arange(len(parts)))))
    excess = (membership @ counts).toarray() - np.outer(shares, counts.sum(axis=0))
    norms = counts.power(2) @ weights
    unevenness = np.inf
    for _ in range(_MOST_SWEEPS):
        before, unevenness = unevenness, (excess**2 @ weights) @ (1 / shares)
        if unevenness > 0.98 * before:
            break
        ring = rng.permutation(n_parts).tolist()
        pairs = {
            (min(part, other), max(part, other))
            for step in range(1, _PARTNERS + 1)
            for part, other in zip(ring, np.roll(ring, step).tolist(), strict=True)
        }
        for pair in sorted(pairs):
            first, second = pair
            # How much of each label should pass from the first part to the second.
            surplus = excess[first] * shares[second] - excess[second] * shares[first]
            surplus /= shares[first] + shares[second]
            if np.abs(surplus).max() <= 0.5 + 1e-9:
                continue
            places = [
                _candidates(counts, members[part], sign * weights * surplus, norms, rng)
                for part, sign in zip(pair, (1, -1), strict=True)
            ]
            rows = np.concatenate(
                [members[part][at] for part, at in zip(pair, places, strict=True)]
            )
            block, n_first = counts[rows], len(places[0])
            order = _best_swaps(block, n_first, weights, surplus)
            members[first][places[0]], members[second][places[1]] = np.split(rows[order], [n_first])
            moved = ((np.arange(len(rows)) < n_first) * 1.0 - (order < n_first)) @ block
            excess[first] -= moved
            excess[second] += moved
    for part, rows in enumerate(members):
        parts[rows] = part


def _candidates(
    counts: Sparse, rows: Array, pull: Array, norms: Array, rng: np.random.Generator
) -> Array:
    """Positions in ``rows``: half are those that would do most good by leaving, half are any."""
    pool = rng.permutation(len(rows))[:_POOL]
    if len(pool) <= _CANDIDATES:
        return pool
    chosen, rest = np.split(pool, [_CANDIDATES // 2])
    harm = norms[rows[rest]] - 2 * (counts[rows[rest]] @ pull)
    return np.concatenate([chosen, rest[np.argsort(harm, kind="stable")[: _CANDIDATES // 2]]])


def _best_swaps(block: Sparse, n_first: int, weights: Array, surplus: Array) -> Array:
    """The order of the rows of ``block`` after greedy swaps across position ``n_first``."""
    weighted = sparse.csr_array(
        (block.data * weights[block.indices], block.indices, block.indptr), block.shape
    )
    overlap, pull = (weighted @ block.T).toarray(), weighted @ surplus
    norms = overlap.diagonal()
    cost = norms[:n_first, None] + norms[n_first:] - 2 * overlap[:n_first, n_first:]
    order = np.arange(len(norms))
    while True:
        change = cost - 2 * (pull[:n_first, None] - pull[n_first:])
        leaves, column = divmod(int(change.argmin()), cost.shape[1])
        if change[leaves, column] > -1e-12:
            return order
        enters = n_first + column
        order[leaves], order[enters] = enters, leaves
        pull -= overlap[leaves] - overlap[enters]
        cost[leaves, :] = cost[:, column] = np.inf


def _number_groups(groups: Any, n_rows: int, n_parts: int) -> Array:
    import pandas as pd

    values = np.asarray(groups, dtype=object)
    if values.shape != (n_rows,):
        raise InputError(f"groups must have the shape ({n_rows},), not {values.shape}.")
    numbers: dict[Any, int] = {}
    # A row whose group is missing is tied to no other.
    keys = (
        object() if missing else key for key, missing in zip(values, pd.isna(values), strict=True)
    )
    group_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    if len(numbers) < n_parts:
        raise InputError(f"{len(numbers)} groups are too few for {n_parts} parts.")
    return group_of
