"""The compiler of demand files, a module for each part of the file."""
