"""A `cached_property` without the lock that Python 3.11 shares among all instances.

That lock makes threads wait for each other, and hangs a child that is forked while it is held.
"""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    def cached_property(method: Callable[..., object]) -> functools.cached_property:
        # Pydantic recognises only the exact class, so a subclass will not do.
        cached = functools.cached_property(method)
        cached.lock = nullcontext()
        return cached
