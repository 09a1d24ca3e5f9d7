"""Expressions: the whitelist, the functions, and the code generated from them."""
