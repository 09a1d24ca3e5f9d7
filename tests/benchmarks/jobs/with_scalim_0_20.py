"""Runs the same demand.yaml with scalim 0.20.1."""

from scalim.dsl.yaml_dsl import DemandRunOptions, DemandRunSecurityOptions, run

run("demand.yaml", options=DemandRunOptions(DemandRunSecurityOptions(frozenset({"loaders"}))))
