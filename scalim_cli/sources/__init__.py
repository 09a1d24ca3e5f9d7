"""Built-in sources: files and databases that a YAML file reads with no Python. See `registry`."""
