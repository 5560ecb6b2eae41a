"""A result, applied to new data."""
