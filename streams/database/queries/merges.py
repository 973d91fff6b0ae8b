"""Follows merges of ids, which may form chains and cycles."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, select

from streams.database.bulk import among
from streams.database.schema import merges


class MergedIds:
    """Answers for the given ids, and for all that were merged with them."""

    def __init__(self, connection: Connection, patient_ids: Collection[str]) -> None:
        self._into: dict[str, str] = {}
        asked, latest = set[str](), set(patient_ids)
        while latest:
            for column in (merges.c.patient_id, merges.c.merged_into):
                rows = connection.execute(select(merges).where(among(connection, column, latest)))
                self._into.update(rows.all())
            asked |= latest
            latest = {*self._into, *self._into.values()} - asked
        self._former: defaultdict[str, list[str]] = defaultdict(list)
        for each in sorted(self._into):
            if (present := self.present(each)) != each:
                self._former[present].append(each)

    def present(self, patient_id: str) -> str:
        """Of a cycle the smallest id stays, as in the agents."""
        path = [patient_id]
        while (into := self._into.get(path[-1])) is not None:
            if into in path:
                return min(path[path.index(into) :])
            path.append(into)
        return path[-1]

    def former(self, present_id: str) -> list[str]:
        """Sorted. An id that has ended has none."""
        return self._former.get(present_id, [])
