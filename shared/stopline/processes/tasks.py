"""Running coroutines side by side, so that none outlives the others."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def first_of(*work: Coroutine[Any, Any, object]) -> None:
    """Return, or raise, as the first to end does, once the others are cancelled and gone."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all(*tasks)


async def cancel_all(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks, wait for their end, and raise what any of them had raised."""
    # A library's own timeout can swallow a cancel that lands with it, so one is not always enough.
    while pending := [task for task in tasks if task.cancel()]:
        await asyncio.wait(pending, timeout=0.1)
    for task in tasks:
        if not task.cancelled():
            task.result()


async def to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """Let `work` finish even if we are cancelled meanwhile, and only then pass the cancel on."""
    task, cancel = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    result = task.result()
    if cancel:
        raise cancel
    return result
