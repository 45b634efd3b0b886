"""`trafficmbrl adapt` and `trafficmbrl write-logs`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from trafficmbrl.cli.output import (
    MULTIPLE_VALUES,
    STARTED_AT,
    Flag,
    format_table,
    open_progress_display,
    print_result,
)
from trafficmbrl.transfer import Remedy

if TYPE_CHECKING:
    from trafficmbrl.transfer.adaptation.adapt import Adaptation
    from trafficmbrl.transfer.calibration.findings import CalibrationFinding
    from trafficmbrl.transfer.logs.field import LogReport

_MAX_LISTED_COUNT = 20  # items printed from any list; --json has all of them
_LABELS = {
    "accel": "acceleration, m/s2",
    "decel": "deceleration, m/s2",
    "headway_s": "headway, s",
    "startup_delay_s": "start-up delay, s",
    "min_gap_m": "gap in a queue, m",
    "vehicles_per_h": "vehicles an hour",
    "time_loss_s": "time lost at a signal, s",
}


def adapt(
    run: str,
    *,
    out: str,
    target: str | None = None,
    target_hours: float | None = None,
    logs: Annotated[tuple[Path, ...], MULTIPLE_VALUES] = (),
    detectors: Path | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    signal: str | None = None,
    remedy: Remedy = "calibration",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    config: Path | None = None,
    json: Flag = False,
) -> None:
    """Adapt a run to a target, from what sensors there show or from its event logs.

    Parameters
    ----------
    run
        A run folder. It is never changed.
    out
        A new folder for the adapted run.
    target
        A .sumocfg with the run's network, which stands for the real street.
    target_hours
        The most of the target to simulate, validation included. The default is 1.
    logs
        High-resolution event logs, CSV or Parquet, in place of --target.
    detectors
        A table (CSV, workbook or Parquet) of signal, detector, lane and phase, for --logs.
    dates
        How to read a date such as 01/02/2024 in the logs.
    signal
        The signal, as the table names it, of logs that have no signal column.
    remedy
        How to adapt. The default is the only one for --logs.
    minutes
        Wall-clock time for the whole command. The default is 3.
    steps
        Decisions to learn from, in place of --minutes.
    seed
        Seeds learning, and picks the target's SUMO seeds.
    workers
        Ray actors, as for train.
    config
        A TOML file of those settings of the target that differ from the run's.
    json
        Print the result as JSON.
    """
    from trafficmbrl.transfer.adaptation.adapt import adapt

    with open_progress_display("reading the run") as show_progress:
        result = adapt(
            run,
            out,
            target=target,
            target_hours=target_hours,
            logs=logs,
            detectors=detectors,
            dates=dates,
            signal=signal,
            remedy=remedy,
            minutes=minutes,
            steps=steps,
            seed=seed,
            workers=workers,
            settings=config,
            on_progress=show_progress,
            started_at=STARTED_AT,
        )
    print_result(result, format_summary(result), as_json=json)


def write_logs(
    scenario: str,
    *,
    out: Path,
    run: str | None = None,
    seed: int = 1,
    parquet: Flag = False,
) -> None:
    """Write a SUMO episode as high-resolution event logs, with a table of its detectors.

    Parameters
    ----------
    scenario
        A .sumocfg file, or a name from `trafficmbrl scenario list`.
    out
        A new folder for the two files.
    run
        The run whose controller sets the signals. The default is the scenario's own plan.
    seed
        SUMO's seed.
    parquet
        Write the events as Parquet, in place of CSV.
    """
    from trafficmbrl.transfer.logs.writing import write_logs

    written = write_logs(scenario, out, run=run, seed=seed, as_parquet=parquet)
    print(f"{written.rows:,} events: {written.events}\nDetectors: {written.detectors}")


def format_summary(result: Adaptation) -> Iterator[str]:
    """Yield the lines that summarise an adaptation."""
    if result.logs:
        yield from _format_log_report(result.logs)
    else:
        yield f"Simulated {result.target_hours:.3g} h of the target."
    rows = [_format_row(finding) for finding in result.findings]
    if rows:
        yield from format_table([("", "run", "target", "samples", ""), *rows[:_MAX_LISTED_COUNT]])
    if len(rows) > _MAX_LISTED_COUNT:
        yield f"and {len(rows) - _MAX_LISTED_COUNT} more, which --json lists."
    for comparison in result.comparisons:
        yield (
            f"In the {comparison.where}, the adapted policy costs {comparison.after:.2f} "
            f"and the run's {comparison.before:.2f}."
        )
    if not result.is_adapted:
        cause = "Learning gained too little" if result.comparisons else "No change was found"
        yield f"{cause}, so the new run keeps the controller as it was."
    yield f"Run: {result.run}"


def _format_row(finding: CalibrationFinding) -> tuple[str, ...]:
    label = f"  from {finding.place}" if finding.place else _LABELS[finding.name]
    status = "changed" if finding.has_changed else "as it was"
    if finding.estimate is None:
        return (
            label,
            _format_number(finding.before),
            "?",
            f"{finding.samples:,}",
            "too little data: kept",
        )
    return (
        label,
        _format_number(finding.before),
        _format_number(finding.estimate),
        f"{finding.samples:,}",
        status,
    )


def _format_number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"


def _format_log_report(report: LogReport) -> Iterator[str]:
    yield f"Read {report.rows:,} rows, of which {report.repeated_rows:,} were repeats."
    if codes := report.skipped_codes:
        code_counts = _join_truncated(f"{code} ({rows:,})" for code, rows in codes.items())
        yield f"Skipped {sum(codes.values()):,} rows with other event codes: {code_counts}"
    if report.unmapped_signals:
        yield f"Signals that are not in the table: {_join_truncated(report.unmapped_signals)}"
    unmapped = [
        f"Signal {signal}: detectors that are not in the table: "
        f"{_join_truncated(map(str, channels))}"
        for signal, channels in report.unmapped_detectors.items()
    ]
    yield from (_join_truncated(lines, "\n") for lines in (report.notes, unmapped) if lines)


def _join_truncated(items: Iterable[str], separator: str = ", ") -> str:
    """Join the first `_MAX_LISTED_COUNT` of `items`, followed by the count of the rest."""
    all_items = list(items)
    suffix = (
        [f"and {len(all_items) - _MAX_LISTED_COUNT:,} more"]
        if len(all_items) > _MAX_LISTED_COUNT
        else []
    )
    return separator.join([*all_items[:_MAX_LISTED_COUNT], *suffix])
