"""`supsvd`: its arguments checked, its algorithm run, and its result built."""

from .fit import supsvd

__all__ = ["supsvd"]
