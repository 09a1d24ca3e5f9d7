"""Lookups: loading their tables, matching keys, and counting misses."""
