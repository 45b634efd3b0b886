"""`trafficmbrl evaluate`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from trafficmbrl.cli.output import (
    MULTIPLE_VALUES,
    Flag,
    format_change,
    format_table,
    open_progress_display,
    print_result,
)
from trafficmbrl.evaluation import EVALUATION_SEEDS

if TYPE_CHECKING:
    from trafficmbrl.results.evaluation import ControllerResult, Evaluation

_REPEATED = Parameter(negative=())
_COLUMNS = {
    "delay_p95_s": "95th, s",
    "longest_wait_s": "most waiting, s",
    "stops": "stops",
    "arrived": "arrived",
    "timing_violations": "violations",
}


def evaluate(
    *scenarios: str,
    out: Path,
    run: Annotated[list[str] | None, _REPEATED] = None,
    seeds: Annotated[tuple[int, ...], MULTIPLE_VALUES] = EVALUATION_SEEDS,
    scales: Annotated[tuple[float, ...], MULTIPLE_VALUES] = (1,),
    baselines: Annotated[list[str] | None, MULTIPLE_VALUES] = None,
    controller: Annotated[list[str] | None, _REPEATED] = None,
    config: Path | None = None,
    workers: int | None = None,
    address: str | None = None,
    json: Flag = False,
) -> None:
    """Compare controllers in SUMO, and write a report.

    Parameters
    ----------
    scenarios
        .sumocfg files, or names from `trafficmbrl scenario list`.
    out
        A new folder, or that of an interrupted evaluation.
    run
        A run folder, an exported controller, or pretrained. Repeat it for more.
    seeds
        SUMO's seeds, the same for every controller.
    scales
        Factors on the demand.
    baselines
        Some of webster, actuated, delay-based, max-pressure, sotl and heuristic, or just plan.
        The default is all.
    controller
        Your own, as FILE.py:NAME or MODULE:NAME. Repeat it for more.
    config
        A TOML file of settings for the baselines. The default is the first run's timing rules,
        sensors and decision interval.
    workers
        Episodes at a time. The default is one for each core.
    address
        HOST:PORT of a cluster's head, or auto on one of its nodes. The default is this machine.
    json
        Print the findings as JSON.
    """
    from trafficmbrl.evaluation.evaluate import evaluate
    from trafficmbrl.evaluation.outputs import REPORT

    with open_progress_display("reading the scenarios") as show_progress:
        result = evaluate(
            scenarios,
            out,
            runs=run or (),
            seeds=seeds,
            scales=scales,
            baselines=baselines,
            controllers=controller or (),
            settings=config,
            workers=workers,
            address=address,
            on_progress=show_progress,
        )
    print_result(result, [*_format_lines(result), f"Report: {out / REPORT}"], as_json=json)
    if result.failed_episodes:
        sys.exit(
            f"Error: {result.failed_episodes} episodes failed. The same command tries them again."
        )


def _format_lines(result: Evaluation) -> Iterator[str]:
    for case in result.cases:
        scale = f" at {case.scale:g} times its demand" if case.scale != 1 else ""
        yield f"{case.scenario}{scale}, seeds {' '.join(map(str, result.seeds))}"
        header = "controller", "delay, s", "against the plan, 95% interval", *_COLUMNS.values()
        yield from format_table([header, *map(_format_row, case.outcomes)])
        yield from [*case.verdict, *filter(None, [case.describe_teleports()]), ""]
    if result.designs:
        yield f"Delay against that on {result.cases[0].scenario}"
        rows = [
            (
                design.scenario,
                f"{design.scale:g}",
                design.controller,
                format_change(design.change_s),
            )
            for design in result.designs
        ]
        yield from [*format_table([("scenario", "scale", "controller", "change, s"), *rows]), ""]


def _format_row(outcome: ControllerResult) -> list[str]:
    from trafficmbrl.results.evaluation import METRICS, PLAN

    def format_mean(name: str) -> str:
        estimate = outcome.measures.get(name)
        return f"{estimate.mean:.{METRICS[name].digits}f}" if estimate else "-"

    failed = f" ({len(outcome.failures)} failed)" if outcome.failures else ""
    kept_plan = " (kept the plan)" if outcome.policy == PLAN else ""
    mismatch = " (vehicle count differs)" if outcome.vehicle_count_mismatches else ""
    change = format_change(outcome.changes["delay_s"]) if "delay_s" in outcome.changes else ""
    label = outcome.controller + kept_plan + failed + mismatch
    return [label, format_mean("delay_s"), change, *map(format_mean, _COLUMNS)]
