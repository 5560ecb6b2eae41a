"""Curved responses and pairs for FSA."""
