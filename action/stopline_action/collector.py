"""Python's garbage collector, in a process whose start and exit are a part of someone's wait."""

import atexit
import gc


def collect_rarely() -> None:
    """Call it before the large imports: passes over them, and at exit, cost a sixth of a short run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
