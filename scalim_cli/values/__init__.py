"""What single values mean: their types, casts, identity as keys, and order."""
