"""Lets logic be written once, as coroutines, for sync and async clients alike.

For a sync client none of them ever suspends, so `finish` runs them with no event loop. For an async client,
blocking work goes to a worker thread.
"""

import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar, cast

import anyio.to_thread
from anyio.lowlevel import RunVar

T = TypeVar("T")

# Our own limiter: the default one is shared with the app, and with the TLS set-up that our workers wait for.
_workers: RunVar[anyio.CapacityLimiter] = RunVar("ctxkeeper_workers")
_MAX_WORKERS = 32


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    # Or an event loop that runs on this thread would adopt our generators, and close them when it ends.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    try:
        steps.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    finally:
        sys.set_asyncgen_hooks(*hooks)
    raise RuntimeError("A sync client's call tried to wait for an event loop.")


def finish_each(items: AsyncGenerator[T]) -> Generator[T]:
    """Runs an async generator that never suspends."""

    async def following() -> list[T]:
        async for item in items:
            return [item]
        return []

    try:
        while found := finish(following()):
            yield found[0]
    finally:
        finish(items.aclose())


async def blocking(
    work: Callable[..., T], *args: Any, asynchronous: bool, abandon_on_cancel: bool = False
) -> T:
    """Keeps blocking work off the event loop. A cancelled caller waits for it, unless it may be abandoned."""
    if not asynchronous:
        return work(*args)
    if _workers.get(None) is None:
        _workers.set(anyio.CapacityLimiter(_MAX_WORKERS))
    return await anyio.to_thread.run_sync(
        work, *args, limiter=_workers.get(), abandon_on_cancel=abandon_on_cancel
    )


async def settled(result: Any) -> Any:
    """The result of an SDK's method, whether that method is sync or async."""
    return await result if inspect.isawaitable(result) else result


def each(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterable[T]:
    """An SDK's stream, whether that is sync or async."""
    return items if isinstance(items, AsyncIterable) else _as_async(items)


async def entered(stack: AsyncExitStack, manager: Any) -> Any:
    """Enters an SDK's context manager, whether that is sync or async."""
    if isinstance(manager, AbstractAsyncContextManager):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


async def _as_async(items: Iterable[T]) -> AsyncGenerator[T]:
    for item in items:
        yield item
