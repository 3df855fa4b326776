"""Finding the part-sized objects that no detection explains."""
