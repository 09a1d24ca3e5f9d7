"""The guard against totals among a table's rows. Read as data, a total doubles every sum.

While the blocks go by, `excerpt` keeps the rows that the search then runs on.

`suspects` finds the suspects by their text, and sorts them into kinds that are judged together.
`sums` and `figures` try the sets of rows that a suspect may add up, and count the evidence in bits.
`search` accepts a kind whose bits reach what its label needs, and `lines` then finds calculated lines.
`unseen` reads a long table again, if the excerpt does not explain a strong label or a very large figure.
`verdict` words the error and checks the control sum, and `hints` tries the error's hint on the table.

`tests/sources/test_totals_properties.py` follows the hint in every layout, and measures how often tables
without totals are refused.
"""
