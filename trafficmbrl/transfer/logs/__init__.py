"""High-resolution event logs of signal controllers, as agencies keep them for ATSPM."""
