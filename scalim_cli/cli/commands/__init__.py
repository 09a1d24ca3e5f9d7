"""The commands: each parses its flags, calls the API, and hands the result to a view."""
