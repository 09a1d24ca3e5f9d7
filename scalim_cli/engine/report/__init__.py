"""Turning finished rows into an output's tables: splitting, pivots, checks and writing."""
