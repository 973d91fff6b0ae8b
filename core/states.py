"""A partition's stored values, as a step sees them."""

from collections.abc import Callable, Iterable, Sequence

import orjson

Reader = Callable[[Sequence[bytes]], Sequence[bytes | None]]


class States:
    """Reads through to the store and holds writes back, so that a batch commits whole or not at all.

    Each read of keys not seen before is a round trip: ask for a batch's keys together, with `get_many`.
    Errors from the reader must be left to pass.
    """

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._seen: dict[bytes, bytes | None] = {}
        self.writes: dict[bytes, bytes | None] = {}

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        seen = self._seen
        missing = [key for key in keys if key not in seen]
        if missing:
            seen.update(zip(missing, self._read(missing), strict=True))
        return [seen[key] for key in keys]

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def put_many(self, values: dict[bytes, bytes | None]) -> None:
        """None deletes a key."""
        self._seen.update(values)
        self.writes.update(values)

    def put(self, key: bytes, value: bytes | None) -> None:
        self._seen[key] = self.writes[key] = value

    def members(self, key: bytes) -> list[str]:
        """Read a value that `add_members` wrote."""
        return _members(self.get(key))

    def add_members(self, key: bytes, members: Iterable[str]) -> None:
        """Keep a set of texts under a key, for an index. It is rewritten whole, so keep it small."""
        self.put(key, _as_set([*self.members(key), *members]))

    def scratch(self) -> "States":
        """A view of these states whose writes stay its own."""
        return States(self.get_many)


def merge_shared(first: bytes, second: bytes) -> bytes:
    """Join two partitions' values for one key that has no routing key: equal markers, or sets."""
    return first if first == second else _as_set(_members(first) + _members(second))


def _members(value: bytes | None) -> list[str]:
    return orjson.loads(value) if value else []


def _as_set(members: Iterable[str]) -> bytes:
    return orjson.dumps(sorted(set(members)))
