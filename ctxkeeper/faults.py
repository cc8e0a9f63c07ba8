"""Keeps a failure of ours from becoming the app's."""

import logging
from collections.abc import Callable
from typing import TypeVar

from ctxkeeper.errors import CtxKeeperError

log = logging.getLogger("ctxkeeper")

T = TypeVar("T")


class Faults:
    """What failed while one request was prepared. A part that has failed is not tried again for it."""

    def __init__(self) -> None:
        self._failed: dict[str, str] = {}

    def attempt(self, part: str, work: Callable[[], T]) -> T | None:
        if part in self._failed:
            return None
        try:
            return work()
        except Exception as error:
            # Only our own errors are known to quote no chat text.
            cause = str(error) if isinstance(error, CtxKeeperError) else type(error).__name__
            self._failed[part] = f"The {part} failed, so this request went without it: {cause}"
            log.warning("%s", self._failed[part], exc_info=log.isEnabledFor(logging.DEBUG))
            return None

    @property
    def messages(self) -> tuple[str, ...]:
        return tuple(self._failed.values())
