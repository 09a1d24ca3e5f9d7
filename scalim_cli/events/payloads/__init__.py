"""One frozen record per event type. Durations are in seconds unless the name says otherwise."""

from scalim_cli.events.payloads.demand import *  # noqa: F403
from scalim_cli.events.payloads.stream import *  # noqa: F403
from scalim_cli.events.payloads.workflow import *  # noqa: F403
