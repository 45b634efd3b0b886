"""`trafficmbrl fidelity`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from trafficmbrl.cli.output import Flag, format_table, print_result

if TYPE_CHECKING:
    from trafficmbrl.results.evaluation import Fidelity, RegionFidelity

_MAX_SHOWN_SIGNALS = 25
_NAME_WIDTH = 30


def fidelity(
    run: str,
    /,
    *,
    scenario: str | None = None,
    out: Path | None = None,
    json: Flag = False,
) -> None:
    """Compare a run's local models with SUMO, under its policy.

    Parameters
    ----------
    run
        A run folder.
    scenario
        Where the run's scenario is now, if it has moved.
    out
        A new file for the page of plots. The default is fidelity.html in the run.
    json
        Print the result as JSON.
    """
    from trafficmbrl.evaluation.fidelity import fidelity

    result = fidelity(run, scenario=scenario, out=out)
    print_result(result, _format_lines(result), as_json=json)


def _format_lines(result: Fidelity) -> Iterator[str]:
    yield f"Under {result.controller}, for {result.simulated_s:g} s on seed {result.seed}."
    yield "Each cell is SUMO / local model on SUMO's own sources / local model on the predictor's."
    header = "signal", "time loss, s/s", "vehicles/h", "queue", "discharge/h", "miscalibration"
    shown = [result.network, *result.regions[:_MAX_SHOWN_SIGNALS]]
    yield from format_table([header, *map(_format_row, shown)])
    if len(result.regions) > _MAX_SHOWN_SIGNALS:
        yield f"These are the {_MAX_SHOWN_SIGNALS} worst of {len(result.regions)} signals."
    network = result.network
    if sumo_loss := network.sumo.time_loss:
        vehicles, predictor = network.vehicle_error / sumo_loss, network.predictor_error / sumo_loss
        yield (
            f"Total time loss is {vehicles + predictor:+.1%} from SUMO's: {vehicles:+.1%} from the "
            f"vehicle model and {predictor:+.1%} from the predictor."
        )
    if result.horizons:
        yield from _format_horizons(result)
    yield f"Plots: {result.page}"


def _format_horizons(result: Fidelity) -> Iterator[str]:
    yield "The latent model's mean error in reward / in value, by the policy that ran in SUMO:"
    max_steps = min(len(errors.reward) for errors in result.horizons.values())
    steps = [2**power for power in range(max_steps.bit_length())]
    rows = [
        [name, *(f"{errors.reward[step - 1]:.0%} / {errors.value[step - 1]:.0%}" for step in steps)]
        for name, errors in result.horizons.items()
    ]
    yield from format_table(
        [["ahead", *(f"{step * result.interval_s:g} s" for step in steps)], *rows]
    )


def _format_row(region: RegionFidelity) -> list[str]:
    def format_cell(name: str, digits: int) -> str:
        values = (getattr(run, name) for run in (region.sumo, region.replayed, region.sampled))
        return " / ".join("-" if value is None else f"{value:.{digits}f}" for value in values)

    max_error = max((curve.error for curve in region.calibration.values()), default=0)
    cells = format_cell("time_loss", 2), format_cell("throughput_per_h", 0), format_cell("queue", 1)
    name = (
        region.signal if len(region.signal) <= _NAME_WIDTH else f"{region.signal[:_NAME_WIDTH]}..."
    )
    return [name, *cells, format_cell("discharge_per_h", 0), f"{max_error:.1%}"]
