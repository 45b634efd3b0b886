"""The result types of `transfer`, and its HTML page."""

from dataclasses import dataclass

from trafficmbrl.report.rendering import render_page
from trafficmbrl.results.evaluation import Estimate

AS_IS, ON_TARGET = "as-is", "trained-on-target"


@dataclass(frozen=True)
class TransferResult:
    """The result of one controller in one target domain."""

    controller: str
    delay_s: Estimate | None  # None if every episode failed
    gain_s: Estimate | None  # paired difference: the delay of AS_IS minus this controller's
    share_closed: Estimate | None  # an adaptation's gain / mean gap, if the gap is significant
    target_hours: float | None  # of target data used; None for a baseline
    timing_violations: int  # over all seeds
    failed_episodes: int


@dataclass(frozen=True)
class TransferGap:
    """The results of all controllers in one target domain."""

    target: str
    report: str  # the path to its own evaluation, from this page
    gap_s: Estimate | None  # the reduction in delay from training on the target
    standings: list[TransferResult]  # in ascending order of delay

    def get_result(self, controller: str) -> TransferResult:
        return next(result for result in self.standings if result.controller == controller)


@dataclass(frozen=True)
class Transfer:
    """The result of `transfer`. Its field names are the keys of `--json`."""

    run: str
    scenario: str
    seeds: list[int]
    gaps: list[TransferGap]


def render_transfer_page(result: Transfer) -> str:
    return render_page("transfer.html", [], {}, result=result, AS_IS=AS_IS, ON_TARGET=ON_TARGET)
