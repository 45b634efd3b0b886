"""Runs an episode under any controller, and measures all that an evaluation reports."""
