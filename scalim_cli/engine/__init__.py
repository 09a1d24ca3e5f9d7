"""Runs a plan, a batch of columns at a time."""
