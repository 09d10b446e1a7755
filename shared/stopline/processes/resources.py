"""Whether this process has the descriptors, memory and threads to start one more command."""

import errno
import os
import resource

SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM)
SHORTAGE_CODE = 75  # the exit code of a command that was not started only for want of them
_HEADROOM = 32  # a command's pipes, and what the journal and stopping a command need meanwhile


def has_room() -> bool:
    """Ask before each start, so that a busy server waits instead of failing its queue."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    try:
        opened = [os.open(os.devnull, os.O_RDONLY)]
    except OSError:
        return False
    try:
        while len(opened) < min(_HEADROOM, limit // 2):
            opened.append(os.dup(opened[0]))
    except OSError:
        return False
    finally:
        for descriptor in opened:
            os.close(descriptor)
    return True
