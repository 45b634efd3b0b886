"""`trafficmbrl transfer`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from trafficmbrl.cli.output import (
    MULTIPLE_VALUES,
    Flag,
    format_change,
    format_table,
    open_progress_display,
    print_result,
)
from trafficmbrl.evaluation import EVALUATION_SEEDS
from trafficmbrl.transfer import Remedy

if TYPE_CHECKING:
    from trafficmbrl.report.transfer_page import Transfer, TransferResult


def transfer(
    run: str,
    /,
    *,
    out: Path,
    shift: Annotated[list[str] | None, MULTIPLE_VALUES] = None,
    target: str | None = None,
    scenario: str | None = None,
    remedies: Annotated[list[Remedy | Literal["none"]] | None, MULTIPLE_VALUES] = None,
    target_hours: float = 1,
    seeds: Annotated[tuple[int, ...], MULTIPLE_VALUES] = EVALUATION_SEEDS,
    baselines: Annotated[list[str] | None, MULTIPLE_VALUES] = None,
    minutes: float | None = None,
    steps: int | None = None,
    workers: int | None = None,
    json: Flag = False,
) -> None:
    """Measure what a controller loses where the world differs from its simulator.

    Parameters
    ----------
    run
        A run folder, an exported controller, or pretrained.
    out
        A new folder, or that of an interrupted transfer.
    shift
        Each makes one target, as snow, demand:scale=1.3 or rain+dead-detectors:share=0.3.
    target
        Another scenario, in place of shifts.
    scenario
        The one to shift. The default is the run's own.
    remedies
        Those of adapt, or none. The default is all, if the run can be adapted.
    target_hours
        The most of each target that a remedy may simulate.
    seeds
        SUMO's seeds, the same for every controller.
    baselines
        As for evaluate. The default is all.
    minutes
        For each remedy, 3 by default, and for training on each target, by default as the run had.
    steps
        Decisions for each remedy and each training, in place of --minutes.
    workers
        Ray actors, and episodes at a time.
    json
        Print the findings as JSON.
    """
    from trafficmbrl.evaluation.outputs import REPORT
    from trafficmbrl.transfer.gap import measure_gap

    with open_progress_display("shifting the scenario") as show_progress:
        result = measure_gap(
            run,
            out,
            shifts=shift or (),
            target=target,
            scenario=scenario,
            remedies=None if remedies is None else [name for name in remedies if name != "none"],
            target_hours=target_hours,
            seeds=seeds,
            baselines=baselines,
            minutes=minutes,
            steps=steps,
            workers=workers,
            on_progress=show_progress,
        )
    print_result(result, [*_format_lines(result), f"Report: {out / REPORT}"], as_json=json)
    if failed_count := sum(row.failed_episodes for gap in result.gaps for row in gap.standings):
        sys.exit(f"Error: {failed_count} episodes failed. The same command tries them again.")


def _format_lines(result: Transfer) -> Iterator[str]:
    header = "controller", "delay, s", "gain, 95% interval", "target hours", "violations"
    for gap in result.gaps:
        yield f"{gap.target}, gap in s: {format_change(gap.gap_s) if gap.gap_s else 'unknown'}"
        yield from [*format_table([header, *map(_format_row, gap.standings)]), ""]


def _format_row(row: TransferResult) -> list[str]:
    closed = "" if row.share_closed is None else f", {row.share_closed.mean:.0%} of the gap"
    return [
        row.controller + (f" ({row.failed_episodes} failed)" if row.failed_episodes else ""),
        f"{row.delay_s.mean:.1f}" if row.delay_s else "-",
        format_change(row.gain_s) + closed if row.gain_s else "",
        "" if row.target_hours is None else f"{row.target_hours:.1f}",
        str(row.timing_violations),
    ]
