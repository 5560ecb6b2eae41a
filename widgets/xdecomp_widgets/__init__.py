"""Plots and explorers for xdecomp. The names in __init__.pyi load on first use, so a plot needs no widgets."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
