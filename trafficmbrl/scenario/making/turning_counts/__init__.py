"""The stages of `from-counts`: read a file, map it to the network, and fit routes to it."""
