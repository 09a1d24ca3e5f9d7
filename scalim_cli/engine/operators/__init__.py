"""The operators that run a plan's nodes, and their registry."""
