"""The compiler of workflow files."""
