"""A local model that is learned from recordings, with no vehicle physics."""
