"""Starts or joins Ray, and runs actors and tasks on it."""

DEFAULT_PORT = 6379  # of a cluster's head
