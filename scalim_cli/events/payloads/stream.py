"""The payloads of a stream's events."""
