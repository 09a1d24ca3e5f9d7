"""Plans as JSON data and as graphs, for people to read. Nothing here holds a password."""
