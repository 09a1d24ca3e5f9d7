"""The checks against a silently wrong number."""
