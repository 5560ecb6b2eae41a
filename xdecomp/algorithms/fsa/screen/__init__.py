"""Every pass over the matrix, and every threshold on its size."""
