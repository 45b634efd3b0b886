"""`trafficmbrl train`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trafficmbrl.cli.output import (
    STARTED_AT,
    Flag,
    format_table,
    format_uncontrolled_signals,
    open_progress_display,
    print_result,
)

if TYPE_CHECKING:
    from trafficmbrl.training.result import Progress, ScenarioResult, TrainingResult


def train(
    *scenarios: str,
    out: str,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    model: Literal["physics", "latent"] | None = None,
    workers: int | None = None,
    config: Path | None = None,
    address: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    resume: Flag = False,
    json: Flag = False,
) -> None:
    """Train one controller for one or more scenarios.

    Parameters
    ----------
    scenarios
        .sumocfg files, or names from `trafficmbrl scenario list`.
    out
        A new folder for the run, or a URL such as s3://bucket/run.
    minutes
        Wall-clock time for the whole command, earlier attempts included. The default is 10.
    steps
        Decisions to learn from, in place of --minutes. The same seed then gives the same weights.
    seed
        Seeds learning, and picks the SUMO seeds that it uses. The default is 0.
    model
        The local model: compiled physics, the default, or one that is learned from recordings.
    workers
        Ray actors. The default is one for each core, up to 8 on one machine, and 2 with --steps.
    config
        A TOML file of settings.
    address
        HOST:PORT of a cluster's head, or auto on one of its nodes. The default is this machine.
    device
        Where the actors learn. auto is the CPU; cuda has not been tried on a real GPU.
    resume
        Go on from the run's checkpoint, or start the run if there is none yet.
    json
        Print the result as JSON.
    """
    from trafficmbrl.training.train import train

    with open_progress_display("reading the scenario") as show_progress:
        result = train(
            scenarios,
            out,
            minutes=minutes,
            steps=steps,
            seed=seed,
            model=model,
            workers=workers,
            settings=config,
            address=address,
            device=device,
            resume=resume,
            on_progress=lambda progress: show_progress(progress.done, _format_status(progress)),
            started_at=STARTED_AT,
        )
    print_result(result, format_summary(result), json)
    if result.interrupted:
        raise KeyboardInterrupt


def _format_status(progress: Progress) -> str:
    parts = [progress.stage]
    if progress.left_s is not None:
        parts.append("{}:{:02} left".format(*divmod(round(progress.left_s), 60)))
    if progress.best_delay_s is not None:
        parts.append(f"best delay {progress.best_delay_s:.1f} s")
        parts.append(f"plan {progress.plan_delay_s:.1f} s")
    return ", ".join(parts)


def format_summary(result: TrainingResult) -> Iterator[str]:
    """Yield the lines that summarise a training run."""
    if result.rejected_controller:
        yield (
            f"The best controller ({result.rejected_controller}) was worse than the plan on the "
            "test seed, and on average over all seeds, so the run keeps the plan."
        )
    if result.lost_to_plan:
        names = [scenario.scenario for scenario in result.scenarios if scenario.lost_to_plan]
        where = f" in {', '.join(names)}" if len(result.scenarios) > 1 else ""
        yield (
            f"The controller was worse than the plan on the test seed{where}. "
            "Compare them on more seeds with `trafficmbrl evaluate` before you use it."
        )
    yield from format_uncontrolled_signals(result.left_alone)
    if result.interrupted:
        yield "Interrupted. The best controller so far is kept."
    if result.delay_s is None or result.plan_delay_s is None:
        kept = "the plan itself" if result.controller == "plan" else f"still {result.controller}"
        yield f"The run ended before the plan was measured, so its controller is {kept}."
    else:
        seed = "a seed that training never saw" if result.seed_was_unseen else "the validation seed"
        yield f"Delay per vehicle in SUMO, on {seed}{_describe_coverage(result)}:"
        suffix = " or more" if result.plan_delay_is_a_floor else ""
        yield f"  {'plan':<12}{result.plan_delay_s:8.1f} s{suffix}"
        yield f"  {'controller':<12}{result.delay_s:8.1f} s  ({result.controller})"
        if len(result.scenarios) > 1:
            yield "These are geometric means of:"
            rows = [
                (f"  {row.scenario}", f"{row.plan_delay_s:.1f}", f"{row.delay_s:.1f}")
                for row in result.scenarios
            ]
            yield from format_table([("", "plan", "controller"), *rows])
        yield from _describe_each_scenario(result, _describe_windows)
        if result.decisions and not result.controller.startswith("policy"):
            name = result.controller.replace("pretrained", "pretrained policy")
            yield f"No learned policy beat the {name}, so the run keeps that."
    if not result.decisions and not result.interrupted:
        yield "The time ran out before learning began. Go on with --resume and more --minutes."
    yield from _describe_each_scenario(result, _describe_gridlocks)
    if result.is_oversaturated:
        yield (
            "The network is oversaturated: even under the best controller found, vehicles wait "
            "over a minute on average to enter it."
        )
    yield from result.doubts
    yield f"Run: {result.run}"


def _describe_coverage(result: TrainingResult) -> str:
    """Return the clause that says which part of the scenarios the delays were measured on."""
    windows = [window for scenario in result.scenarios for window in scenario.windows]
    if any(scenario.is_estimate for scenario in result.scenarios):
        measured_s = sum(window.end_s - window.start_s for window in windows)
        return f", estimated from {measured_s:.0f} of {result.scenario_s:.0f} s"
    if (result.simulated_s or 0) < result.scenario_s:
        part = "from the first departure, over the last" if windows else "over the first"
        return f", {part} {result.simulated_s:.0f} of {result.scenario_s:.0f} s"
    return ""


def _describe_each_scenario(
    result: TrainingResult, describe: Callable[[ScenarioResult], Iterator[str]]
) -> Iterator[str]:
    for scenario in result.scenarios:
        prefix = f"{scenario.scenario}: " if len(result.scenarios) > 1 else ""
        for line in describe(scenario):
            yield prefix + line


def _describe_windows(scenario: ScenarioResult) -> Iterator[str]:
    if scenario.is_estimate:
        windows = (
            f"{window.start_s:.0f} to {window.end_s:.0f} s "
            f"({'peak' if window.peak else 'off-peak'}, weight {window.weight:.0%})"
            for window in scenario.windows
        )
        yield f"Measured: {', '.join(windows)}. More --minutes cover more."


def _describe_gridlocks(scenario: ScenarioResult) -> Iterator[str]:
    by_name = {"plan": scenario.plan_gridlocks}
    if scenario.gridlocks != scenario.plan_gridlocks:
        by_name["controller"] = scenario.gridlocks
    for name, gridlocks in by_name.items():
        if gridlocks:
            longest, *others = gridlocks
            junctions = ", ".join(gridlock.junction for gridlock in others)
            more = f" Other gridlocks were at {junctions}." if others else ""
            yield f"Under the {name}, {longest.describe()}.{more}"
