"""What glibc does with memory that this process has freed. With another C library, these do nothing."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_KEPT_MB = {_M_TRIM_THRESHOLD: 256, _M_TOP_PAD: 64, _M_MMAP_THRESHOLD: 32}
"""The pad is the size of a thread's heap, which is otherwise unmapped whenever it empties."""


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Otherwise each batch's buffers go back to the system, and page faults take a third of DINOv2's time.

    It holds for the whole process, so only a process's entry point calls it: a command, worker or replica.
    """
    if glibc := _glibc():
        for option, size_mb in _KEPT_MB.items():
            glibc.mallopt(option, size_mb << 20)


def release_freed_memory() -> None:
    if glibc := _glibc():
        glibc.malloc_trim(0)
