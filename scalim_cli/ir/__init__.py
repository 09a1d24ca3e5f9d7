"""What a YAML file means, as frozen data: no callables and no I/O."""
