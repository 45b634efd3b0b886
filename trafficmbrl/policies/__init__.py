"""Define the policies that choose a phase from an observation."""
