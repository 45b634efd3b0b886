"""Traces the policy for one scenario's signals to ONNX. docs/deploying.md gives the layout."""

import json
import logging
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_policy_outputs
from trafficmbrl.policies.tabular import Table
from trafficmbrl.settings import Settings
from trafficmbrl.signals.features import FEATURES
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import build_timing_rules
from trafficmbrl.storage import FORMAT_VERSION, Arrays


class _Policy(nn.Module):
    """The greedy policy, with its weights and signal layout as constants."""

    def __init__(self, weights: Arrays, layout: Layout, table: Table | None) -> None:
        super().__init__()
        self._table = table and Table._make(map(torch.tensor, table))
        self._weights = {name: torch.tensor(array) for name, array in weights.items()}
        self._tables = [torch.tensor(table) for table in layout]

    def forward(self, features: Tensor, phase: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the best legal action [regions] and the logits [regions, phases]."""
        phase_one_hot = (phase[:, None] == torch.arange(mask.shape[1])).float()
        layout = Layout._make(self._tables)
        logits, embedding = compute_policy_outputs(
            self._weights, features, layout, phase_one_hot, torch
        )
        if self._table:
            logits, _ = self._table.apply_to_logits(logits, embedding, phase_one_hot, mask, torch)
        return torch.where(mask, logits, -torch.inf).argmax(1), logits


def build_onnx_model(weights: Arrays, regions: Sequence[Region], settings: Settings) -> bytes:
    """Return the serialised model, with the features, signals and settings as its metadata."""
    indications = build_timing_rules(regions, settings).colours
    region_count, phase_count, _ = indications.shape
    table, policy_weights = Table.split_weights(weights)
    example_inputs = (
        torch.tensor(build_static_features(regions)),
        torch.zeros(region_count, dtype=torch.int64),
        torch.ones(region_count, phase_count, dtype=torch.bool),
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Policy(
                policy_weights,
                Layout.from_regions(regions, indications),
                table and table.select_regions(regions),
            ).eval(),
            example_inputs,
            input_names=["features", "phase", "mask"],
            output_names=["action", "scores"],
            dynamo=True,
            verbose=False,
        )
    assert program
    signals = [
        {
            "signal": region.signal,
            "phases": [phase.state for phase in region.phases],
            "movements": [
                {"from_lane": movement.from_lane, "to_edge": movement.exit, "links": movement.links}
                for movement in region.movements
            ],
        }
        for region in regions
    ]
    metadata = {"features": FEATURES, "signals": signals, "settings": settings.to_dict()}
    model = program.model_proto
    for node in model.graph.node:  # the exporter stores the source files' paths here
        del node.metadata_props[:]
    model.metadata_props.add(
        key="trafficmbrl", value=json.dumps({"format_version": FORMAT_VERSION, **metadata})
    )
    return bytes(model.SerializeToString())
