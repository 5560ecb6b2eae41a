"""Sparse PCA by the generalised power method (Journée, Nesterov, Richtárik and Sepulchre 2010)."""
