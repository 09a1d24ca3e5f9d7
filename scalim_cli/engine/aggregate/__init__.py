"""Aggregates: groups, their metrics, windows and totals."""
