"""Saving a stream's progress, and resuming from it."""
