"""The supervised SVD (Li, Yang, Nobel and Shen 2016), by maximum likelihood."""
