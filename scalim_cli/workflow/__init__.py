"""Runs many demands as one: scheduling, facts and rows passed on, shared files, and the cache pool."""
