"""The formatting and progress display that several commands share."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    from trafficmbrl.results.evaluation import Estimate

Flag = Annotated[bool, Parameter(negative=())]
MULTIPLE_VALUES = Parameter(consume_multiple=True, negative=())
STARTED_AT = time.monotonic()  # from which --minutes counts
_LOG_INTERVAL_S = 15


def print_result(result: Any, lines: Iterable[str], as_json: bool) -> None:
    """Print the dataclass `result` as JSON, or else print `lines`, its text form."""
    print(json.dumps(asdict(result)) if as_json else "\n".join(lines))


def format_uncontrolled_signals(reasons: Mapping[str, str]) -> Iterator[str]:
    """Yield one line for each distinct reason, with the signals that it applies to."""
    by_reason = defaultdict(list)
    for signal, reason in reasons.items():
        by_reason[reason].append(signal)
    for reason, signals in by_reason.items():
        yield f"Left to its own program, as {reason}: {', '.join(signals)}"


def format_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of a table, with the first column left-aligned and the rest right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells]).rstrip()


@contextmanager
def open_progress_display(status: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a callback that takes the completed fraction and a status.

    It updates a live bar on a terminal, and otherwise prints a line every `_LOG_INTERVAL_S`.
    """
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = bars.BarColumn(16), bars.TextColumn("{task.description}", markup=False)
    is_live = console.is_terminal
    with bars.Progress(*columns, console=console, transient=True, disable=not is_live) as bar:
        task = bar.add_task(status, total=1)
        printed_at = 0.0

        def show_progress(fraction: float, status: str) -> None:
            nonlocal printed_at
            bar.update(task, completed=fraction, description=status)
            if not is_live and time.monotonic() - printed_at > _LOG_INTERVAL_S:
                printed_at = time.monotonic()
                console.print(status)

        yield show_progress


def format_change(change: Estimate) -> str:
    """Return the mean of `change` with its confidence interval."""
    if change.low is None:
        return f"{change.mean:+.1f} (one seed)"
    suffix = ", not significant" if change.is_insignificant else ""
    return f"{change.mean:+.1f} ({change.low:+.1f} to {change.high:+.1f}{suffix})"
