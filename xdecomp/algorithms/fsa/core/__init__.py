"""The work within a pool of features: annealing and exchanges on its quadratic model, and Newton's method."""
