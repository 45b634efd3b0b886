"""Measures the sim-to-real gap, and adapts controllers to a target domain."""

from typing import Literal

Remedy = Literal["calibration", "randomisation", "grounding", "gated-grounding", "latent"]
