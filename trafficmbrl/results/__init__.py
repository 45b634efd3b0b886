"""Plain result types."""
