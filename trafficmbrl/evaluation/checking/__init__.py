"""The analyses behind `trafficmbrl check`."""
