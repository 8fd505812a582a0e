"""A cache of listings, bounded by their entries. A count would not do: one folder can hold 10,000 files."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sized
from typing import Generic, TypeVar

T = TypeVar("T", bound=Sized)

_OVERHEAD = 8  # What keeping any listing costs, in entries.


class Recent(Generic[T]):
    def __init__(self, read: Callable[[str], T], most_entries: int) -> None:
        self._read = read
        self._room = most_entries
        self._kept: OrderedDict[str, T] = OrderedDict()  # The longest unused first.
        self._lock = threading.Lock()

    def get(self, name: str) -> T:
        try:
            self._kept.move_to_end(name)
            return self._kept[name]
        except KeyError:
            pass
        listing = self._read(name)
        with self._lock:
            if name not in self._kept:
                self._kept[name] = listing
                self._room -= _OVERHEAD + len(listing)
            while self._room < 0 and len(self._kept) > 1:
                self._room += _OVERHEAD + len(self._kept.popitem(last=False)[1])
        return listing
