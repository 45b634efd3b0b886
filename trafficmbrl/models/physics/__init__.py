"""Implements the compiled microscopic traffic simulator of a signal's region."""
