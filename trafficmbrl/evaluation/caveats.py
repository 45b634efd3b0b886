"""Generates the sentences of an evaluation's summary that limit what its ranking shows."""

from collections.abc import Iterator, Sequence

from trafficmbrl.results.evaluation import PLAN, ControllerResult


def list_caveats(results: Sequence[ControllerResult]) -> Iterator[str]:
    """Yield a sentence for each fact that a reader needs to interpret the ranking."""
    for result in results:
        yield from _describe_kept_plan(result)
        yield from _describe_vehicle_counts(result)
        yield from _describe_gridlocks(result)
    yield from _describe_unequal_rules(results)
    yield from _describe_unequal_sensing(results)


def _describe_kept_plan(result: ControllerResult) -> Iterator[str]:
    if result.policy == PLAN:
        yield (
            f"{result.controller} kept the plan: training found no better controller, so it "
            "runs the scenario's own programs."
        )
    elif result.left_to_plan:
        yield f"{result.controller} kept the plan at {', '.join(result.left_to_plan)}."


def _describe_vehicle_counts(result: ControllerResult) -> Iterator[str]:
    if mismatches := result.vehicle_count_mismatches:
        counts = ", ".join(
            f"{count:,} against {plan_count:,} on seed {seed}"
            for seed, (count, plan_count) in mismatches.items()
        )
        yield (
            f"The vehicle count under {result.controller} differs from the plan's: {counts}. "
            "Its measures are over different vehicles, so it is not ranked."
        )


def _describe_gridlocks(result: ControllerResult) -> Iterator[str]:
    if result.gridlocks:
        seeds = ", ".join(map(str, result.gridlocks))
        gridlocks = (gridlock for episode in result.gridlocks.values() for gridlock in episode)
        junctions = ", ".join(dict.fromkeys(gridlock.junction for gridlock in gridlocks))
        yield (
            f"{result.controller} gridlocked in {len(result.gridlocks)} of {len(result.seeds)} "
            f"episodes (seed {seeds}): vehicles blocked each other at junction {junctions}."
        )


def _describe_unequal_rules(results: Sequence[ControllerResult]) -> Iterator[str]:
    """Report differing timing rules: a run always keeps the rules that it was trained under."""
    plan = next(result for result in results if result.controller == PLAN)
    for result in results:
        names = [name for name, value in result.rules.items() if value != plan.rules[name]]
        names += ["those of single signals"] if result.signal_rules != plan.signal_rules else []
        if names:
            yield (
                f"This is not like for like: {result.controller} keeps the timing rules that it "
                f"was trained under, and the others' differ in {', '.join(names)}."
            )


def _describe_unequal_sensing(results: Sequence[ControllerResult]) -> Iterator[str]:
    """Compare the controllers that decide from this package's sensors with the best of them."""
    sensing = {result.controller: result.sensing for result in results if result.sensing}
    for name, values in sensing.items():
        best_name, best_values = next(iter(sensing.items()))
        if differing := [key for key, value in values.items() if value != best_values[key]]:
            yield (
                f"This is not like for like: {name} and {best_name} differ in "
                f"{', '.join(differing)}."
            )
