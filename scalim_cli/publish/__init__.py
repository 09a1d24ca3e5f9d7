"""Staging a run's files, and publishing all of them or none."""
