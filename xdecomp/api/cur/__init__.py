"""`cur`: its arguments checked, its algorithm run, and its result built."""

from .fit import cur

__all__ = ["cur"]
