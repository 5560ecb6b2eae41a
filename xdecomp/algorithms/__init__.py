"""The methods, written once over the matrix interface. Nothing here sees a label."""
