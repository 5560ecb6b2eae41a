"""CUR: choosing columns and rows, and measuring how well they approximate the matrix."""
