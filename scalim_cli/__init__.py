"""Reports from one YAML file."""

__version__ = "1.0.0"
