"""Runs partitions of a plan on Dask Distributed. No other package imports Dask."""
