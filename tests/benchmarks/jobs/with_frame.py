"""Sums a pandas frame through the Python API."""

import sweep_loaders

import scalim_cli

metrics = {"sold": {"sum": "quantity"}, "latest": {"max": "day"}}
aggregate = {"group_by": ["region", "channel"], "fields": metrics}
output = {"to": "out/result.csv", "where": "quantity > 2", "aggregate": aggregate}
scalim_cli.run({"main_source": {"loader": sweep_loaders.frame}, "outputs": [output]})
