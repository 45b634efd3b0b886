"""Converts a run to a table controller, through a finite abstract MDP for each signal."""

DEFAULT_STATE_COUNT, DEFAULT_DECISION_COUNT = 300, 1_000_000  # per signal
