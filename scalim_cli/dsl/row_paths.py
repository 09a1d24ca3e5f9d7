"""Paths into a row, as `extract` writes them: `address.city`, `scans[1]["scanned by"]`."""

from __future__ import annotations

import re

from scalim_cli.dsl.nodes import Node
from scalim_cli.errors import shown
from scalim_cli.ir.sources import RowPath

_STEP = re.compile(
    r"""(?:^|(?<!^)\.)(?P<name>[^\W\d]\w*)
      | \[(?P<index>[0-9]{1,18})\]
      | \[(?P<quoted>"(?:[^"\\]|\\["\\])*"|'(?:[^'\\]|\\['\\])*')\]""",
    re.VERBOSE,
)


def read_row_path(node: Node) -> RowPath:
    text: str = node.value
    steps: list[str | int] = []
    position = 0
    while position < len(text):
        step = _STEP.match(text, position)
        if not step:
            raise node.fault(
                f"malformed path {shown(text)}", _hint(text), code="bad_path", at=node.inside(position)
            )
        if step["index"]:
            steps.append(int(step["index"]))
        else:
            steps.append(step["name"] or re.sub(r"\\(.)", r"\1", step["quoted"][1:-1]))
        position = step.end()
    return tuple(steps)


def _hint(text: str) -> str:
    if re.search(r"""[][\\'"]""", text):
        return """write a chain of name, .name, [3] and ["any text"], with no spaces between them"""
    return f"""for a column of that name, write extract: '["{text}"]'"""
