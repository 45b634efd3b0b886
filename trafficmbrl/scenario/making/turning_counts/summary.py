"""Reports how well the written routes meet the counts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from trafficmbrl.scenario.making.turning_counts.fitting import Fit, list_boundaries
from trafficmbrl.scenario.making.turning_counts.labels import PEDESTRIAN
from trafficmbrl.scenario.making.turning_counts.notes import format_list
from trafficmbrl.scenario.making.turning_counts.periods import Period
from trafficmbrl.scenario.making.turning_counts.totals import Count

GEH_THRESHOLD = 5


def compute_geh(modelled_per_h: float, counted_per_h: float) -> float:
    flow_sum = modelled_per_h + counted_per_h
    return math.sqrt(2 * (modelled_per_h - counted_per_h) ** 2 / flow_sum) if flow_sum else 0.0


def format_summary(counts: Sequence[Count], fit: Fit) -> Iterator[str]:
    by_class: Counter[str] = Counter()
    for flow in fit.flows:
        by_class[flow.vehicle_class] += flow.vehicle_count
    pedestrian_count = sum(c.by_class.get(PEDESTRIAN, 0) for c in counts if c.target.crosswalks)
    first_s, *_, last_s = list_boundaries(counts)
    classes = ", ".join(f"{total:,} {name}" for name, total in by_class.most_common())
    yield (
        f"Wrote {by_class.total():,} vehicles ({classes}) and {pedestrian_count:,} pedestrians, "
        f"from {Period(first_s, last_s)}."
    )
    scores = []
    absent: Counter[str] = Counter()
    unmet: Counter[str] = Counter()
    for (target, period, classes_counted), routed in zip(counts, fit.routed_counts, strict=True):
        name, counted = target.name or " > ".join(target.edge_ids), sum(classes_counted.values())
        if not target.crosswalks:
            (absent if target.name else unmet)[name] += counted - routed
        if target.edge_ids or (counted and PEDESTRIAN not in classes_counted):
            scale = 3600 / period.duration_s
            scores.append((compute_geh(routed * scale, counted * scale), name, period))
    largest, name, period = max(scores)
    met_count = sum(score < GEH_THRESHOLD for score, *_ in scores)
    yield (
        f"GEH of the routes against the counts, as hourly flows: under {GEH_THRESHOLD} for "
        f"{met_count:,} of {len(scores):,}; the largest is {largest:.1f}"
        + (f", for {name} from {period}." if largest else ".")
    )
    for topic, totals in (
        ("Dropped counts, since the network lacks", absent),
        ("Vehicles not routed, as their class is not allowed or other counts conflict", +unmet),
    ):
        if totals:
            items = (f"{name} ({total:,})" for name, total in totals.most_common())
            yield f"{topic}: {format_list(items, separator='; ')}."
