"""`trafficmbrl abstract`."""

from pathlib import Path

from trafficmbrl.cli.output import Flag, open_progress_display, print_result
from trafficmbrl.planning.tabulation import DEFAULT_DECISION_COUNT, DEFAULT_STATE_COUNT


def abstract(
    run: str,
    /,
    *,
    out: Path,
    states: int = DEFAULT_STATE_COUNT,
    decisions: int = DEFAULT_DECISION_COUNT,
    scenario: str | None = None,
    json: Flag = False,
) -> None:
    """Turn a run into a table controller that can be read, by solving a small abstract MDP.

    Parameters
    ----------
    run
        A run folder.
    out
        A new folder for the table's run.
    states
        The most for each signal.
    decisions
        To simulate for each signal.
    scenario
        Where the run's scenario is now, if it has moved.
    json
        Print the result as JSON.
    """
    from trafficmbrl.planning.tabulation.abstract import abstract

    with open_progress_display("reading the run") as show_progress:
        result = abstract(
            run,
            out,
            states=states,
            decisions=decisions,
            scenario=scenario,
            on_progress=show_progress,
        )
    lines = (
        f"Delay per vehicle in SUMO, over {result.simulated_s:g} s on an unseen seed:",
        f"  {'policy':<12}{result.policy_delay_s:8.1f} s",
        f"  {'table':<12}{result.delay_s:8.1f} s  ({result.loss:+.1%})",
        f"The table made {result.table_share:.1%} of the decisions, with up to "
        f"{max(signal.states for signal in result.signals)} states for a signal.",
        f"Run: {result.run}",
        f"Report: {result.page}",
    )
    print_result(result, lines, as_json=json)
