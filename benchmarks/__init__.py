"""Benchmarks beside peer libraries. Run them with `make bench`."""
