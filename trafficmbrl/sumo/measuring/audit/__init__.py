"""Audits the states that signals show. It shares no code or table with the controller."""

from trafficmbrl.sumo.measuring.audit.kinds import STARVED
from trafficmbrl.sumo.measuring.audit.network_audit import Audit

__all__ = ["STARVED", "Audit"]
