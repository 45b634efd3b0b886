"""The vector environment on a GPU, which takes and returns CUDA tensors."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from trafficmbrl.envs.backends import LocalBackend
from trafficmbrl.envs.vector import LocalVectorEnv
from trafficmbrl.signals.snapshot import Snapshot


class GpuBackend(LocalBackend):
    """A backend of tensor snapshots, with only what the default observation and reward use."""

    def step(self, actions: Any) -> Snapshot:
        self.simulator.device.as_tensor(self._actions).copy_(actions)
        return super().step(self._actions)

    @cached_property
    def _actions(self) -> np.ndarray:
        return self.simulator.device.to_device(np.zeros(self.num_envs, np.int64))

    def _make_snapshot(self, rewards: np.ndarray) -> Snapshot:
        signals, as_tensor = self.simulator.signals, self.simulator.device.as_tensor
        tensors: dict[str, Any] = {
            "features": as_tensor(self.simulator.features).clone(),
            "masks": as_tensor(signals.masks).clone(),
            "phases": as_tensor(signals.clocks["phase"]).long(),
            "may_switch": None,
            "time_loss_s": -as_tensor(rewards),
        }
        return Snapshot(self._elapsed_s, **tensors)


class GpuVectorEnv(LocalVectorEnv):
    """A vector environment whose actions and results are CUDA tensors."""

    def _convert_actions(self, actions: Any) -> torch.Tensor:
        action_tensor = torch.as_tensor(actions)
        is_integer = not action_tensor.is_floating_point() and action_tensor.dtype != torch.bool
        self._validate_actions(action_tensor, is_integer)
        return action_tensor

    def _make_flags(self, flag: bool) -> torch.Tensor:
        return torch.full((self.num_envs,), flag, device=self.simulator.device.torch)
