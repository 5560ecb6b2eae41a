"""Each kind of input as plain arrays and labels."""
