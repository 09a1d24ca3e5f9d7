"""Reading in Arrow. It gives what the list readers give, and leaves them whatever is in doubt."""
