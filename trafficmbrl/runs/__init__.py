"""The files of a run, and their storage."""
