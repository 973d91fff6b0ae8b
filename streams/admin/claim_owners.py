"""Whose claim an id is, by the stored ledgers, for a table of diagnoses that names no patient."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from core.claims.ledger.archive import Archive
from core.claims.ledger.encode import key_of
from core.claims.ledger.keys import ARCHIVE
from core.claims.ledger.layout import Ledger
from core.claims.ledger.raw_bytes import padded_buffer
from core.claims.ledger.records import record_starts
from core.claims.ledger.shapes import KEY_BYTES
from core.claims.rescore import known_patients
from core.contracts import topics
from core.contracts.errors import Outage
from streams.admin.waiting import await_applied
from streams.clients.kafka import Cluster
from streams.clients.state_store import Store
from streams.settings import Settings

_KEY_MASK = 2 ** (8 * KEY_BYTES) - 1
_SCHEMA = {"key": pl.Int64, "patient_id": pl.Categorical}


class ClaimOwners:
    """Reads all ledgers when it is first asked, and then holds twelve bytes for each stored claim."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def find(self, claim_ids: pl.Series) -> pl.Series:
        """The patient of each, or null unless exactly one has it. Raises Outage if claims are waiting."""
        distinct = claim_ids.drop_nulls().unique()
        keys = pl.Series([key_of(claim_id) & _KEY_MASK for claim_id in distinct], dtype=pl.Int64)
        found = self._stored.join(pl.DataFrame({"key": keys, "claim_id": distinct}), on="key")
        only = found.unique().unique("claim_id", keep="none")
        return claim_ids.replace_strict(only["claim_id"], only["patient_id"].cast(pl.String), default=None)

    @cached_property
    def _stored(self) -> pl.DataFrame:
        cluster, store = Cluster(self._settings), Store(self._settings)
        partitions = cluster.partition_count(topics.CLAIMS)
        if partitions and not await_applied(cluster, store, [topics.CLAIMS]):
            raise Outage(
                "a table names no patient, and its claims may be among those that no worker has applied yet: "
                "send it again once `chartstream lag` is zero, or together with its claims"
            )
        pages = (
            page for number in range(partitions) for page in store.scan(store.key(topics.CLAIMS, number))
        )
        return pl.concat([pl.DataFrame(schema=_SCHEMA), *(claim_keys(page.items()) for page in pages)])


def claim_keys(stored: Iterable[tuple[bytes, bytes]]) -> pl.DataFrame:
    """The hash of each stored claim's id, with its patient."""
    stored = list(stored)
    archives = (Archive.parse(value) for key, value in stored if key.startswith(ARCHIVE))
    ledgers = (Ledger.parse(value) for _, value in known_patients(stored))
    holders: list[Ledger | Archive] = [*ledgers, *archives]
    ends = np.cumsum([len(holder.records) for holder in holders], dtype=np.int64)
    buffer = padded_buffer([holder.records for holder in holders])
    starts = record_starts(buffer, int(ends.max(initial=0)))[:-1]
    keys = buffer[starts[:, None] + np.arange(KEY_BYTES)].astype(np.int64) @ 256 ** np.arange(KEY_BYTES)
    patients = pl.Series([holder.patient_id.decode() for holder in holders], dtype=pl.Categorical)
    return pl.DataFrame([keys, patients.gather(ends.searchsorted(starts, "right"))], _SCHEMA, orient="col")
