"""Chooses how many vehicles take each candidate route, with one linear program for each period."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sumolib
from scipy import sparse
from scipy.optimize import linprog

from trafficmbrl.scenario.making.turning_counts.geometry import Route
from trafficmbrl.scenario.making.turning_counts.periods import Period
from trafficmbrl.scenario.making.turning_counts.routes import build_candidates
from trafficmbrl.scenario.making.turning_counts.totals import Count

# An unmet count costs 1, so a vehicle is always worth adding, and one that meets several is best.
VEHICLE_COST = 0.5
EDGE_COST = 1e-4  # Of two routes that meet the same counts, the shorter is taken.


class Flow(NamedTuple):
    period: Period
    vehicle_class: str
    route: Route
    vehicle_count: int


class Fit(NamedTuple):
    """`routed_counts` has, for each of the counts, the number of vehicles that `flows` give it."""

    flows: list[Flow]
    routed_counts: list[int]


def list_boundaries(counts: Sequence[Count]) -> list[int]:
    return sorted({time_s for count in counts for time_s in count.period})


def fit_flows(
    net: sumolib.net.Net, counts: Sequence[Count], fastest_routes: Sequence[Route]
) -> Fit:
    """Meet the counts of movements with as few vehicles as possible."""
    edge_lists = list(dict.fromkeys(c.target.edge_ids for c in counts if c.target.edge_ids))
    movement_indices = {edge_ids: index for index, edge_ids in enumerate(edge_lists)}
    movements = [tuple(map(net.getEdge, edge_ids)) for edge_ids in edge_lists]
    parts = _split_counts(counts)
    flows, routed_counts = [], [0] * len(counts)
    for vehicle_class in sorted({n for c in counts if c.target.edge_ids for n in c.by_class}):
        volumes = Counter(dict.fromkeys(movements, 0))
        for count in counts:
            if count.target.edge_ids:
                movement = movements[movement_indices[count.target.edge_ids]]
                volumes[movement] += count.by_class.get(vehicle_class, 0)
        candidates = build_candidates(net, volumes, fastest_routes, vehicle_class)
        if not (routes := list(candidates)):
            continue
        entries = [(row, col) for col, rows in enumerate(candidates.values()) for row in rows]
        shape = len(movements), len(routes)
        incidence = sparse.csr_array((np.ones(len(entries)), np.transpose(entries)), shape=shape)
        costs = np.minimum(VEHICLE_COST + EDGE_COST * np.array(list(map(len, routes))), 0.9)
        for period, by_count in parts.items():
            rows = [movement_indices[counts[index].target.edge_ids] for index in by_count]
            expected = np.array([by_class.get(vehicle_class, 0) for by_class in by_count.values()])
            if not expected.any():
                continue
            usage = _solve_usage(incidence[rows], expected, costs)
            for column in np.flatnonzero(usage):
                flows.append(Flow(period, vehicle_class, routes[column], int(usage[column])))
            for index, routed_count in zip(by_count, incidence[rows] @ usage, strict=True):
                routed_counts[index] += int(routed_count)
    return Fit(flows, routed_counts)


def split_evenly(total: int, boundaries: Sequence[int]) -> Iterator[int]:
    """Divide `total` among the intervals between `boundaries`, in proportion to their lengths."""
    first, last = boundaries[0], boundaries[-1]
    cumulative = (round(total * (boundary - first) / (last - first)) for boundary in boundaries)
    return (after - before for before, after in pairwise(cumulative))


def _split_counts(counts: Sequence[Count]) -> dict[Period, dict[int, Mapping[str, int]]]:
    """Cut the counts wherever another begins or ends. Return their parts by period and index."""
    boundaries = list_boundaries([count for count in counts if count.target.edge_ids])
    parts: dict[Period, dict[int, Mapping[str, int]]] = defaultdict(dict)
    for index, (target, period, by_class) in enumerate(counts):
        if target.edge_ids:
            first, last = (bisect_left(boundaries, time_s) for time_s in period)
            times_s = boundaries[first : last + 1]
            shares = {name: split_evenly(total, times_s) for name, total in by_class.items()}
            for begin_s, end_s in pairwise(times_s):
                parts[Period(begin_s, end_s)][index] = {n: next(s) for n, s in shares.items()}
    return parts


def _solve_usage(
    incidence: sparse.csr_array, expected: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Return whole numbers of vehicles by route, with `incidence @ usage <= expected`."""
    usage = np.zeros(len(costs), dtype=int)
    covered = incidence.sum(axis=0)
    is_blocked = incidence.T @ (expected == 0) > 0
    columns = np.flatnonzero((covered > 0) & ~is_blocked)
    if not len(columns):
        return usage
    matrix, gains = incidence[:, columns].tocsc(), covered[columns] - costs[columns]
    solution = linprog(-gains, A_ub=matrix, b_ub=expected).x
    usage[columns] = np.floor(solution + 1e-6)
    # What rounding down leaves goes first to the routes that lost most, and then to the longest.
    unmet = expected - matrix @ usage[columns]
    for position in np.lexsort((-gains, np.round(usage[columns] - solution, 6))):
        if not unmet.any():
            break
        entries = slice(matrix.indptr[position], matrix.indptr[position + 1])
        rows, passages = matrix.indices[entries], matrix.data[entries]
        added_count = int((unmet[rows] // passages).min())
        usage[columns[position]] += added_count
        unmet[rows] -= added_count * passages
    return usage
