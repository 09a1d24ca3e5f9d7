"""Pure passes that turn a demand into the work it takes."""

from scalim_cli.planner.model import Plan
from scalim_cli.planner.nodes import Hop
from scalim_cli.planner.passes import build_plan

__all__ = ["Hop", "Plan", "build_plan"]
