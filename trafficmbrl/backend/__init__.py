"""Provides kernel compilation, compute devices and queries of the machine's resources."""
