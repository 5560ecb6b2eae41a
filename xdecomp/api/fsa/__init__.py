"""`fsa`: its arguments checked, its algorithm run, and its result built."""

from .fit import fsa

__all__ = ["fsa"]
