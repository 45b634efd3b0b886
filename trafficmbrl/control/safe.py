"""Define the base class of controllers that choose phases and leave their timing to the rules."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import find_regions
from trafficmbrl.signals.sensing import Detections

FALLBACK_REASON = "it is in a jam that the plan handles better"


class SafeController(ABC):
    """A controller whose signals show only legal states, whatever `choose` returns."""

    def __init__(self, settings: Settings, left_to_plan: Sequence[str] = ()) -> None:
        self.settings, self.left_to_plan = settings, tuple(left_to_plan)
        self.driver: SignalDriver | None = None
        self.left_alone: dict[str, str] = {}
        self._is_attached = False

    @abstractmethod
    def choose(self, driver: SignalDriver, sightings: Detections) -> np.ndarray:
        """Return the phase [N] that each of `driver.regions` should change to, or stay in."""

    def attach(self, sumo: Any) -> None:
        """Take control of the signals, on any network and at any simulation time.

        `sumo` is libsumo, traci or a traci connection.
        """
        self._sumo = sumo
        network = read_network(sumo)
        regions, self.left_alone = find_regions(network, self.settings)
        self.left_alone |= {
            r.signal: FALLBACK_REASON for r in regions if r.signal in self.left_to_plan
        }
        regions = [region for region in regions if region.signal not in self.left_alone]
        self.driver = SignalDriver(sumo, network, regions, self.settings) if regions else None
        self._is_attached = True

    def step(self) -> Detections | None:
        """Update the signals, once before each SUMO step. Return the detections at a decision."""
        if not self._is_attached:
            raise RuntimeError("Call attach(libsumo) before step().")
        if self.driver and self.driver.is_stale():
            self.attach(self._sumo)
        if not self.driver:
            return None
        detections = None
        if self.driver.is_due():
            detections = self.driver.observe()
            self.driver.act(self.choose(self.driver, self.driver.get_sensed_detections(detections)))
        self.driver.apply_states()
        return detections
