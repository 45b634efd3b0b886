"""Define the phases, timing rules, sensing, observations and rewards of both simulators."""
