"""Estimates driver parameters and demand from sensor observations and event logs."""
