"""The steps that a source's `prepare` list may ask for, each with its YAML, its node and its operator."""
