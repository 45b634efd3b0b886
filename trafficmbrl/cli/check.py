"""`trafficmbrl check`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from trafficmbrl.cli.output import Flag, format_uncontrolled_signals, print_result

if TYPE_CHECKING:
    from trafficmbrl.evaluation.checking.check import CheckReport, SignalReport


def check(
    scenario: str,
    /,
    *,
    config: Path | None = None,
    json: Flag = False,
) -> None:
    """Show a scenario's signals, phases, timing rules and demand, and what looks wrong.

    Parameters
    ----------
    scenario
        A .sumocfg file, or a name from `trafficmbrl scenario list`.
    config
        A TOML file of settings.
    json
        Print the report as JSON.
    """
    from trafficmbrl.evaluation.checking.check import check

    report = check(scenario, config)
    print_result(report, _format_lines(report), as_json=json)


def _format_lines(report: CheckReport) -> Iterator[str]:
    """Yield the report's lines. The summary is last, so it stays visible after a long report."""
    for signal in report.signals:
        yield from _format_signal(signal)
        yield ""
    yield report.scenario
    yield f"Runs for {report.duration_s:g} s from {report.begin_s:g} s."
    if report.vehicles is not None:
        yield f"Vehicles: {report.vehicles:,}. People: {report.people:,}."
    yield f"Signals to control: {len(report.signals):,}. Left alone: {len(report.left_alone):,}."
    yield from format_uncontrolled_signals(report.left_alone)
    yield from (f"Note: {note}" for note in report.notes)
    if report.problems:
        yield "What looks wrong:"
    else:
        yield "Nothing that was checked looks wrong." if report.notes else "Nothing looks wrong."
    yield from (f"  {problem}" for problem in report.problems)


def _format_signal(signal: SignalReport) -> Iterator[str]:
    def format_range(seconds: tuple[float, float]) -> str:
        return " to ".join(f"{value:g}" for value in dict.fromkeys(seconds)) + " s"

    max_green = f", longest green {signal.max_green_s:g} s" if signal.max_green_s else ""
    yield f"Signal {signal.signal}"
    yield f"  movements {signal.movements}, crossings {signal.crossings}, lanes {signal.lanes}"
    yield (
        f"  yellow {format_range(signal.yellow_s)}, clearance {format_range(signal.clearance_s)}, "
        f"longest wait {signal.max_wait_s:g} s{max_green}, order {signal.phase_order}"
    )
    if signal.load is not None:
        yield f"  peak {signal.peak_vehicles_per_h:,.0f} vehicles an hour, load {signal.load:.0%}"
    for index, phase in enumerate(signal.phases):
        yield f"  phase {index:<2} {phase.state}  at least {phase.min_green_s:g} s"
