"""Combines the records of one target and period into whole numbers for each class of road user."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.turning_counts.labels import (
    BICYCLE,
    CAR,
    PEDESTRIAN,
    TOTAL,
    TRUCK,
)
from trafficmbrl.scenario.making.turning_counts.notes import Notes
from trafficmbrl.scenario.making.turning_counts.periods import Period
from trafficmbrl.scenario.making.turning_counts.records import Record, Timing
from trafficmbrl.scenario.making.turning_counts.targets import Target

# Vendors repeat the pedestrian columns in the table of each class. The first of these is used.
_PEDESTRIAN_SECTIONS = (PEDESTRIAN, TOTAL, None, CAR)


class Count(NamedTuple):
    target: Target
    period: Period
    by_class: dict[str, int]


def combine_records(
    records: Iterable[tuple[Record, Target]], periods: Mapping[Timing, Period], notes: Notes
) -> list[Count]:
    """Return one count for each target and period, in an order that the file's does not affect."""
    groups: dict[tuple[Target, Period], list[Record]] = defaultdict(list)
    for record, target in records:
        groups[target, periods[record.timing]].append(record)
    _remove_subtotals(groups, notes)
    keys = sorted(groups)
    for earlier, later in pairwise(keys):
        if earlier[0] == later[0] and later[1].begin_s < earlier[1].end_s:
            raise _make_overlap_error(groups[earlier][0], groups[later][0])
    counts = []
    # Rounding errors are carried forward, so that small fractions add up to whole vehicles.
    remainders: dict[tuple[Target | None, str], float] = defaultdict(float)

    def round_count(value: float, key: tuple[Target | None, str]) -> int:
        rounded = max(round(value + remainders[key]), 0) if value else 0
        remainders[key] += value - rounded
        return rounded

    for target, period in keys:
        group = _remove_duplicates(groups[target, period], notes)
        values, truck_share = _sum_classes(group, period, notes)
        by_class = {name: round_count(value, (target, name)) for name, value in values.items()}
        if truck_count := round_count(truck_share * by_class.get(CAR, 0), (None, TRUCK)):
            truck_count = min(truck_count, by_class[CAR])
            by_class |= {CAR: by_class[CAR] - truck_count, TRUCK: truck_count}
        counts.append(Count(target, period, {name: n for name, n in sorted(by_class.items()) if n}))
    return counts


def _remove_subtotals(groups: dict[tuple[Target, Period], list[Record]], notes: Notes) -> None:
    """Delete each group whose counts are the sums of the shorter periods that fill its own."""
    shortest: dict[tuple[Target, int], Period] = {}
    for target, period in sorted(groups):
        shortest.setdefault((target, period.begin_s), period)
    for target, period in list(groups):
        parts, end_s = [], period.begin_s
        while end_s < period.end_s and (part := shortest.get((target, end_s))) and part != period:
            parts.append(part)
            end_s = part.end_s
        if end_s != period.end_s:
            continue
        sums: dict[tuple, float] = defaultdict(float)
        for part in parts:
            for record in _remove_duplicates(groups.get((target, part), []), notes):
                sums[record.label.road_user, record.label.variant] += record.value
        sums.setdefault((None, frozenset()), sums.get((TOTAL, frozenset()), sum(sums.values())))
        subtotals = groups[target, period]
        if all(abs(sums[r.label.road_user, r.label.variant] - r.value) < 1 for r in subtotals):
            for record in groups.pop((target, period)):
                notes.add("Dropped subtotals of shorter periods", record.cell.location)


def _make_overlap_error(first: Record, second: Record) -> InputError:
    hint = "Add them up, or delete one"
    dates = {record.timing.date and record.timing.date.text for record in (first, second)}
    times = [record.timing.begin.text for record in (first, second) if record.timing.begin]
    if len(dates) > 1 or (len(set(times)) > 1 and min(map(len, times)) > len("12:00:00 PM")):
        hint = "If they are from different days, choose one with --date"
    elif first.sheet_name != second.sheet_name:
        hint = "Choose one sheet with --sheet, or name each sheet's class or junction"
    return second.cell.make_error(
        f"counts the same movement at the same time as {first.cell.location}, column "
        f"'{first.cell.column}'. {hint}"
    )


def _remove_duplicates(records: Sequence[Record], notes: Notes) -> list[Record]:
    """Drop the counts that another table of the file repeats, and refuse those that conflict."""
    if len(records) <= 1 and all(record.label.road_user != PEDESTRIAN for record in records):
        return list(records)
    if records[0].label.road_user == PEDESTRIAN:
        sections = {record.section_class for record in records}
        best = [section for section in _PEDESTRIAN_SECTIONS if section in sections][:1]
        for record in records:
            if record.section_class not in best:
                topic = "Dropped the pedestrian columns in the tables of the classes"
                notes.add(topic, record.section_class or "unnamed")
        records = [record for record in records if record.section_class in best]
    distinct: dict[tuple[str | None, frozenset[str]], Record] = {}
    for record in records:
        first = distinct.setdefault((record.label.road_user, record.label.variant), record)
        if first is not record:
            if first.value != record.value or first.table_index == record.table_index:
                raise _make_overlap_error(first, record)
            notes.add("Dropped rows that repeat another table", record.cell.location)
    return list(distinct.values())


def _sum_classes(
    records: Sequence[Record], period: Period, notes: Notes
) -> tuple[dict[str, float], float]:
    """Return the number of each class, and the share of the cars that are trucks instead."""
    sums: dict[str | None, float] = Counter()  # type: ignore[assignment]
    for record in records:
        scale = period.duration_s / 3600 if record.label.is_hourly else 1
        sums[record.label.road_user] += record.value * scale
    values = {name: value for name, value in sums.items() if name and name != TOTAL}
    inclusive = [record for record in records if record.label.road_user == TOTAL]
    inclusive = inclusive or [record for record in records if record.label.road_user is None]
    if not inclusive:
        is_all_cars = values.keys() - {BICYCLE} == {CAR}
        if any(record.truck_share for record in records if record.label.road_user != PEDESTRIAN):
            if is_all_cars:
                return values, records[0].truck_share or 0
            notes.add("Dropped", "percentages of heavy vehicles, since classes are counted")
        return values, 0
    cell, total = inclusive[0].cell, sums[inclusive[0].label.road_user]
    if TOTAL in sums and None in sums and not values:
        unlabelled = next(record for record in records if record.label.road_user is None)
        is_same_table = unlabelled.table_index == inclusive[0].table_index
        if not is_same_table and abs(sums[None] - total) >= 1:
            raise _make_overlap_error(unlabelled, inclusive[0])
        notes.add("Dropped totals beside the counts, in the columns", f"'{cell.column}'")
        return {CAR: sums[None]}, unlabelled.truck_share or 0
    motor_count = sum(value for name, value in values.items() if name != BICYCLE)
    if CAR in values:

        def differs_from_classes(value: float) -> bool:
            return min(abs(value - motor_count), abs(value - sum(values.values()))) >= 1

        # A zero is what a table of an unknown class has for most movements.
        if sums.get(None) and differs_from_classes(sums[None]):
            unlabelled = next(record for record in records if record.label.road_user is None)
            raise unlabelled.cell.make_error(
                f"is ambiguous: it may be a further class, or a total that differs from the "
                f"{motor_count:g} vehicles counted by class. Name its column, table or sheet "
                "car, van, truck, articulated, bus, motorcycle, bicycle or total"
            )
        if differs_from_classes(total):
            notes.add("Dropped totals that differ from the sum of their classes", cell.location)
        else:
            notes.add("Dropped totals of classes, in the columns", f"'{cell.column}'")
        return values, 0
    if motor_count and TOTAL not in sums:
        raise cell.make_error(
            f"is ambiguous: with {motor_count:g} vehicles counted by class, the movement may have "
            f"{total:g} or {total + motor_count:g}. Name its column, table or sheet 'total' if it "
            "includes them, and 'cars' if not"
        )
    if motor_count > total:
        raise cell.make_error(f"is a total below the {motor_count:g} vehicles counted by class")
    return values | {CAR: total - motor_count}, 0 if motor_count else inclusive[0].truck_share or 0
