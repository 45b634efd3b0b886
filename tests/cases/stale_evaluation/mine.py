from pathlib import Path

import trafficmbrl


class Cycle(trafficmbrl.SafeController):
    """Holds each phase for the number of decisions in hold.txt, a stand-in for a weights file."""

    hold_count = int(Path(__file__).with_name("hold.txt").read_text())
    decision_count = 0

    def choose(self, driver, sightings):
        self.decision_count += 1
        return driver.signals.clocks["phase"] * 0 + self.decision_count // self.hold_count % 2
