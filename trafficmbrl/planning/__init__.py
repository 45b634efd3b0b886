"""Controllers that plan in a run's local models."""
