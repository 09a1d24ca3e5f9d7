"""A cache for methods whose results go when their object does."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method) -> Method:
    """A method that works out each result once. It takes its arguments by position.

    `functools.cache` of a bound method makes a cycle, and the excerpts of a folder's files would pile up.
    """
    name = f"_results_of_{method.__name__}"

    @wraps(method)
    def recall(self: object, *arguments: Any) -> Any:
        results = vars(self).setdefault(name, {})
        if arguments not in results:
            results[arguments] = method(self, *arguments)
        return results[arguments]

    return cast(Method, recall)
