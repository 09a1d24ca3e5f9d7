"""The payloads of a workflow's events."""
