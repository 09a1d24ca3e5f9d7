"""The steps of `prepare`, by their keys in YAML."""

from __future__ import annotations

from typing import Any

from scalim_cli.steps.base import StepOperator
from scalim_cli.steps.compute import SetColumnOperator
from scalim_cli.steps.unpivot import UnpivotOperator
from scalim_cli.steps.where import FilterOperator

STEPS: dict[str, type[StepOperator[Any]]] = {
    "where": FilterOperator,
    "compute": SetColumnOperator,
    "unpivot": UnpivotOperator,
}
