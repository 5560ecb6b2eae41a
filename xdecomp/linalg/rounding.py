"""What can be told from rounding. Each is a share of a sum of squares, or of the largest eigenvalue."""

#: A Gram matrix, or any difference of sums of squares, holds only rounding under this.
GRAM_ROUNDING = 1e-12
#: Under this, so does a residual that is taken from the data itself.
DATA_ROUNDING = 1e-20
