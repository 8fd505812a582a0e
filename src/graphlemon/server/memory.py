"""Keeping small a hub that idles all day."""

import ctypes
import sys

# FastAPI and uvicorn load these if they can, for old models and for reloading. A hub uses neither.
_UNUSED = ("pydantic.v1", "watchfiles")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def economise() -> None:
    """Call this before the application is imported."""
    for name in _UNUSED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # None makes an import fail.
    # Left to itself, glibc keeps for good what the largest answer so far once needed.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 512 * 1024)  # Above the buffer that asyncio takes for each read.
        mallopt(_M_TRIM_THRESHOLD, 1024 * 1024)
