"""`gpower`: its arguments checked, its algorithm run, and its result built."""

from .fit import gpower, gpower_path

__all__ = ["gpower", "gpower_path"]
