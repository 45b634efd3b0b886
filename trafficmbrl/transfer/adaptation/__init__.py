"""Adapts a trained run to a target domain, using a limited amount of target data."""
