"""Giving memory back to the system after a burst. glibc keeps much of it unless told."""

import ctypes
import gc

HEAP_BLOCK_BYTES_MAX = 2**20
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LIBC = ctypes.CDLL(None)


def keep_the_heap_small() -> None:
    """Left alone, glibc keeps freed blocks of up to 32 MiB, and a heap for each thread."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, HEAP_BLOCK_BYTES_MAX)
        mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    """This takes a full collection, so it is for rare occasions."""
    gc.collect()
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
