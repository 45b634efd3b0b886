"""Run policies and baseline controllers on the signals of a SUMO simulation."""
