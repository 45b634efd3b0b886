"""Runs SUMO episodes, each in a separate process."""
