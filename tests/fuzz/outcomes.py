"""What any input must lead to: a result or a located message, within bounds of time and memory."""

import resource
import signal
from contextlib import contextmanager
from pathlib import Path

from hypothesis import event
from hypothesis import strategies as st

from scalim_cli.errors import ScalimError

CPU_SECONDS = 5
MORE_BYTES = 2**30
# Never an answer to bad input: if one of these caused a message, the message hides a fault of ours.
OUR_FAULTS = (MemoryError, NameError, AssertionError, SystemError, SyntaxError)


class Runaway(BaseException):
    """Not an Exception, so that the product cannot report it as a fault in the input."""


def _stop(*_):
    raise Runaway(f"over {CPU_SECONDS} seconds of CPU time")


@contextmanager
def _bounded():
    limits, sizes = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if sizes.exists() and limits[0] == resource.RLIM_INFINITY:
        in_use = int(sizes.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + MORE_BYTES, limits[1]))
    handler = signal.signal(signal.SIGVTALRM, _stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def outcome(action, *arguments, **options):
    """The action's result, or None if it refused its input with a message that says where."""
    try:
        with _bounded():
            result = action(*arguments, **options)
    except Runaway as stopped:
        raise AssertionError(stopped) from stopped  # Hypothesis shows the input only for an Exception.
    except ScalimError as refusal:
        event(type(refusal).__name__)
        for error in getattr(refusal, "errors", [refusal]):
            assert error.message and str(error.at), f"no place: {error}"
            assert len(str(error)) < 20_000, "a long value must be cut short"
            assert not isinstance(error.__cause__, (Runaway, *OUR_FAULTS))
        return None
    event("result")
    return result


def jumbles(pieces, most=8):
    """Text strung together from a language's own pieces, with a stray character now and then."""
    piece = st.sampled_from([*pieces, *[None] * (len(pieces) // 12)])
    return st.lists(
        piece.flatmap(lambda text: st.just(text) if text else st.characters()), max_size=most
    ).map("".join)
