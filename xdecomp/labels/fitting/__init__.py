"""From the user's data to the matrix and the folds of a fit."""
