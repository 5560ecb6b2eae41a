"""What a result records of its data and its fit."""
