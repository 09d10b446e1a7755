"""Keeping this process's environment and memory from the agents, which run as the same user."""

import sys

_PR_SET_DUMPABLE = 4


def hide_from_same_user() -> None:
    """Only root can then trace us or read us under /proc. A program that we start is dumpable again."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
