"""Renders the HTML page of a fidelity check."""

from dataclasses import asdict
from pathlib import PurePath

from trafficmbrl.report.rendering import render_page
from trafficmbrl.results.evaluation import Fidelity, Metric

_METRICS = {
    "time_loss": Metric("Time loss", "seconds a second", 2),
    "throughput_per_h": Metric("Throughput", "vehicles an hour", 0),
    "queue": Metric("Mean queue", "vehicles", 1),
    "queue_p95": Metric("95th percentile of queue", "vehicles", 1),
    "discharge_per_h": Metric("Discharge rate", "vehicles an hour of green", 0),
}


def render_fidelity_page(result: Fidelity) -> str:
    data = asdict(result)
    scenario = PurePath(result.scenario).stem
    return render_page(
        "fidelity.html", ["fidelity"], data, result=result, scenario=scenario, METRICS=_METRICS
    )
