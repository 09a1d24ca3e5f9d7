"""Inferring a column's type from its cells, and turning the cells into values."""
