"""Reading YAML as values that know their place, and checking their shape."""
