"""The running form of each kind of step."""
