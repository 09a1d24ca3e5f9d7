"""The operators that read, calculate and order rows."""
