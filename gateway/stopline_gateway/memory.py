"""Keeping the collector off the hot path, and handing back what a burst of large answers took."""

import asyncio
import ctypes
import gc

_PAUSE = 10
_FEW_TASKS = 200  # with so little alive, a full collection takes milliseconds
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_LARGE_BLOCK = 2 << 20


def tune_garbage_collector() -> None:
    """By default it rescans the libraries and every open stream, for up to a fifth of the CPU."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


async def keep_tidy() -> None:
    libc = ctypes.CDLL(None)
    if glibc := hasattr(libc, "malloc_trim"):
        # Left alone, it raises both with the largest block so far, and then keeps up to 64 MB a thread.
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, _LARGE_BLOCK)
    while True:
        await asyncio.sleep(_PAUSE)
        if len(asyncio.all_tasks()) < _FEW_TASKS:
            gc.collect()  # it counts objects, not bytes, so a quiet gateway would keep its garbage
        if glibc:
            libc.malloc_trim(ctypes.c_size_t(0))
