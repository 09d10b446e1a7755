"""Blocking calls that may never return, such as a write to a pipe that nobody reads."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def in_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, but the interpreter does not wait for the call at exit."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def settle(setter: Callable[..., None], outcome: object) -> None:
        if not future.done():
            setter(outcome)

    def work() -> None:
        outcome: tuple[Callable[..., None], object]
        try:
            outcome = future.set_result, call()
        except Exception as error:
            outcome = future.set_exception, error
        with suppress(RuntimeError):  # the loop has closed meanwhile
            loop.call_soon_threadsafe(settle, *outcome)

    threading.Thread(target=work, daemon=True).start()
    return future
