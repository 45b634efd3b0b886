"""Writes the output files of an evaluation, which docs/evaluating.md describes."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from trafficmbrl.errors import InputError
from trafficmbrl.evaluation.episodes import EpisodeRequest, ResultOrError
from trafficmbrl.results.evaluation import (
    METRICS,
    ControllerResult,
    Evaluation,
    LearningCurve,
    LocationMetrics,
)
from trafficmbrl.runs.files import LOG, read_log
from trafficmbrl.storage import (
    load_json,
    require_new_directory,
    require_writable,
    save_json,
    save_text,
)

REQUEST, REPORT = "request.json", "report.html"
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MAX_CURVE_POINTS = 300


def prepare_output_directory(output_directory: Path, request: Mapping[str, list[Any]]) -> None:
    """Create `output_directory` and save `request` in it.

    An existing evaluation may be extended: `request` must include every item of the saved one.
    """
    if (output_directory / REQUEST).is_file():
        require_writable(output_directory)
        previous = load_json(output_directory / REQUEST)
        if previous.keys() - {"format_version"} != request.keys():
            raise InputError(
                f"{output_directory} holds another command's results. Give a new directory."
            )
        for name, requested in request.items():
            if any(item not in requested for item in previous.get(name, ())):
                raise InputError(
                    f"{output_directory} holds an evaluation with other {name}, and is never "
                    "overwritten. Give a new directory."
                )
    else:
        require_new_directory(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    save_json(output_directory / REQUEST, request)


def write_tables(
    output_directory: Path,
    evaluation: Evaluation,
    episodes: Iterable[tuple[EpisodeRequest, ResultOrError]],
) -> None:
    """Write `results.json`, and the CSV tables of episodes, signals and movements."""
    save_json(output_directory / "results.json", asdict(evaluation))
    write_csv(
        output_directory / "results.csv",
        [_build_episode_row(request, result) for request, result in episodes],
    )
    for table in ("signals", "movements"):
        write_csv(output_directory / f"{table}.csv", list(_build_location_rows(evaluation, table)))


def load_learning_curve(name: str, run: Path) -> LearningCurve | None:
    """Return the learning curve of `run`, or None if it has no log, as an exported controller."""
    if not (run / LOG).is_file():
        return None
    log = read_log(run)

    def get_series(event: str, key: str) -> list[tuple[float, float]]:
        lines = (line for line in log if line["event"] == event and key in line)
        return [(line["elapsed_s"], line[key]) for line in lines]

    local_losses, plan_delays = (
        get_series("round", "local_time_loss"),
        get_series("validation", "plan_delay_s"),
    )
    downsampled = local_losses[:: len(local_losses) // _MAX_CURVE_POINTS + 1]
    plan_delay_s = plan_delays[0][1] if plan_delays else None
    validations = (line for line in log if line["event"] == "validation" and "delay_s" in line)
    names = [line.get("controller", "") for line in validations]
    return LearningCurve(
        name, downsampled, get_series("validation", "delay_s"), plan_delay_s, names
    )


def _build_episode_row(request: EpisodeRequest, result: ResultOrError) -> dict[str, Any]:
    error, measures = (result, {}) if isinstance(result, str) else ("", result.measures)
    gridlocks = [] if isinstance(result, str) else result.gridlocks
    return {
        "scenario": request.scenario.name,
        "controller": request.spec.name,
        "scale": request.scale,
        "seed": request.seed,
        "status": "failed" if error else "ok",
        **{name: measures.get(name) for name in METRICS},
        "error": error,
        "gridlocked_junctions": " ".join(gridlock.junction for gridlock in gridlocks),
    }


def _build_location_rows(evaluation: Evaluation, table: str) -> Iterator[dict[str, Any]]:
    """Yield the CSV rows of `table`, which is "signals" or "movements"."""
    for case in evaluation.cases:
        for result in case.outcomes:
            is_signals = table == "signals"
            for location in (
                _build_signal_rows(result) if is_signals else map(asdict, result.movements)
            ):
                row: dict[str, Any] = {"scenario": case.scenario, "controller": result.controller}
                row |= {"scale": case.scale, "seeds": len(result.seeds), **location}
                change = row.pop("change_s") or {}
                yield row | {
                    f"change_{statistic}_s": change.get(statistic)
                    for statistic in ("mean", "low", "high")
                }


def _build_signal_rows(result: ControllerResult) -> Iterator[dict[str, Any]]:
    """Yield a row for each signal that has traffic or timing violations."""
    empty_row = dict.fromkeys(field.name for field in fields(LocationMetrics)) | {"vehicles": 0}
    rows = {name: empty_row | {"signal": name} for name in result.violations_by_signal}
    rows |= {location.signal: asdict(location) for location in result.signals}
    for name, row in sorted(rows.items()):
        del row["from_edge"], row["to_edge"], row["direction"]
        kinds = result.violations_by_signal.get(name, {})
        row["timing_violations"] = sum(kinds.values()) / len(result.seeds)
        yield row | {"violation_kinds": "; ".join(sorted(kinds))}


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write `rows` to `path`, with the keys of the first row as the header."""
    writer = csv.writer(text := io.StringIO())
    writer.writerows([*rows[:1], *(map(format_cell, row.values()) for row in rows)])
    save_text(path, text.getvalue())


def format_cell(value: Any) -> Any:
    """Round a float, and escape a string that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return round(value, 4) if isinstance(value, float) else value
