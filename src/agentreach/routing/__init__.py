"""Finding the right tool from a sentence."""
