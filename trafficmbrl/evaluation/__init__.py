"""Evaluation of controllers in SUMO, and of the local models against SUMO."""

EVALUATION_SEEDS = (101, 102, 103)
