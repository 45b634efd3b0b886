"""Computes each controller's result in a target from its evaluation, and writes the CSV table."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trafficmbrl.evaluation.comparing import compute_paired_difference
from trafficmbrl.evaluation.outputs import write_csv
from trafficmbrl.report.transfer_page import AS_IS, ON_TARGET, TransferGap, TransferResult
from trafficmbrl.results.evaluation import ControllerResult, Estimate


def read_delays_s(path: Path) -> dict[str, dict[int, float]]:
    """Return the delays of the finished episodes, by controller and seed."""
    delays_s: dict[str, dict[int, float]] = defaultdict(dict)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["delay_s"]:
                delays_s[row["controller"]][int(row["seed"])] = float(row["delay_s"])
    return delays_s


def compute_transfer_result(
    outcome: ControllerResult, delays_s: dict[str, dict[int, float]], hours: dict[str, float]
) -> TransferResult:
    """Return one controller's delay, gain and fraction of the gap closed.

    `delays_s` is keyed by controller and seed. `hours` has the target hours of every controller
    except the baselines.
    """
    name = outcome.controller
    gain_s = None if name == AS_IS else compute_paired_difference(delays_s[AS_IS], delays_s[name])
    gap_s = compute_paired_difference(delays_s[AS_IS], delays_s[ON_TARGET])
    closed_fraction = None
    is_remedy = name in hours and name not in (AS_IS, ON_TARGET)
    if is_remedy and gain_s and gap_s and gap_s.mean > 0 and not gap_s.is_insignificant:
        low, high = (bound and bound / gap_s.mean for bound in (gain_s.low, gain_s.high))
        closed_fraction = Estimate(gain_s.mean / gap_s.mean, low, high)
    return TransferResult(
        controller=name,
        delay_s=outcome.measures.get("delay_s"),
        gain_s=gain_s,
        share_closed=closed_fraction,
        target_hours=hours.get(name),
        timing_violations=sum(outcome.violations.values()),
        failed_episodes=len(outcome.failures),
    )


def write_table(path: Path, gaps: Sequence[TransferGap]) -> None:
    write_csv(path, [_build_row(gap, result) for gap in gaps for result in gap.standings])


def _build_row(gap: TransferGap, result: TransferResult) -> dict[str, Any]:
    row = {"target": gap.target, **asdict(result), "gap_s": gap.gap_s and asdict(gap.gap_s)}
    for name, unit in (("delay", "_s"), ("gain", "_s"), ("gap", "_s"), ("share_closed", "")):
        estimate = row.pop(name + unit) or {}
        row |= {
            f"{name}_{statistic}{unit}": estimate.get(statistic)
            for statistic in ("mean", "low", "high")
        }
    return row
