"""State in Redis: one hash for each input partition, with its checkpoint as a field.

One key is one cluster slot and one unit of backup, so a checkpoint can never part from its states.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from core.errors import Outage, UserError
from core.log.checkpoint import Checkpoint
from core.states import States
from streams.settings import Settings

CHECKPOINT = b"\x00checkpoint"
OFFER_SECONDS = 3
# ARGV: old checkpoint, new checkpoint, the count of arguments to set, those, then the fields to delete.
# Redis refuses a script for lack of memory only at its first write, so it never stops half done.
_ADVANCE = """
local field = '\\0checkpoint'
if (redis.call('HGET', KEYS[1], field) or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], field, ARGV[2])
local last = 3 + tonumber(ARGV[3])
for i = 4, last, 1000 do redis.call('HSET', KEYS[1], unpack(ARGV, i, math.min(i + 999, last))) end
for i = last + 1, #ARGV, 1000 do redis.call('HDEL', KEYS[1], unpack(ARGV, i, math.min(i + 999, #ARGV))) end
return 1
"""
_PUT_IN_PLACE = """
if redis.call('HEXISTS', KEYS[1], '\\0checkpoint') == 0 then return redis.error_reply('incomplete copy') end
redis.call('UNLINK', KEYS[2])
redis.call('RENAME', KEYS[1], KEYS[2])
return redis.call('PERSIST', KEYS[2])
"""


class Fenced(Outage):
    """The checkpoint is not the one expected: another worker moved it, or Redis went back."""

    def __init__(self, topic: str, partition: int) -> None:
        super().__init__(f"the checkpoint of {topic}[{partition}] has moved")


class Move(NamedTuple):
    """From one checkpoint of a partition, or none, to the next. A write of None deletes its key."""

    old: Checkpoint | None
    new: Checkpoint
    writes: Mapping[bytes, bytes | None] = {}


@contextmanager
def asking_redis() -> Iterator[None]:
    """Turn the client's errors into ours. Their text may quote a command, so it is left out."""
    try:
        yield
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        kind = type(error).__name__
        raise UserError(f"Redis denied access ({kind}): check the user, password and ACL") from None
    except redis.ConnectionError as error:
        raise Outage(f"Redis is not available: {error}") from None
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        raise Outage(f"Redis is not available: {type(error).__name__}") from None


def connect(settings: Settings) -> Any:
    """A client for a single Redis or, if the URL names one of its nodes, for a cluster."""
    url = settings.redis_url.get_secret_value()
    given = {
        "username": settings.redis_username,
        "password": settings.redis_password and settings.redis_password.get_secret_value(),
        "ssl_ca_certs": str(settings.redis_ca_file) if settings.redis_ca_file else None,
    }
    if given["ssl_ca_certs"] and not url.startswith("rediss://"):
        raise UserError(
            "CHARTSTREAM_REDIS_CA_FILE is set, so CHARTSTREAM_REDIS_URL must start with rediss://"
        )
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    options |= {"socket_timeout": settings.connect_seconds, "protocol": 2}
    try:
        # The loop does the retrying: it must read the checkpoint again first.
        client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **options)
    except ValueError:
        raise UserError(
            "CHARTSTREAM_REDIS_URL should look like redis://host:6379, rediss:// or unix://"
        ) from None
    with asking_redis():
        if not client.info("cluster").get("cluster_enabled"):
            return client
        return redis.RedisCluster.from_url(url, retry=Retry(NoBackoff(), 2), **options)


class Store:
    """Every method may raise Outage. After one, a write may or may not have happened."""

    def __init__(self, settings: Settings) -> None:
        self.redis = connect(settings)
        self.prefix = f"{settings.topic_prefix}chartstream:"

    def key(self, topic: str, partition: int) -> str:
        """The braces keep a partition's working copies in its cluster slot."""
        return f"{self.prefix}{{{topic}:{partition}}}"

    def info(self, section: str) -> list[dict[str, Any]]:
        """A section of INFO from each primary."""
        with asking_redis():
            if isinstance(self.redis, redis.RedisCluster):
                nodes = [self.redis.get_redis_connection(node) for node in self.redis.get_primaries()]
            else:
                nodes = [self.redis]
            return [node.info(section) for node in nodes]

    def require_no_eviction(self) -> None:
        for memory in self.info("memory"):
            if memory["maxmemory"] and memory["maxmemory_policy"].startswith("allkeys"):
                raise UserError("Redis may evict patients' state: set its maxmemory-policy to noeviction")

    def checkpoint(self, topic: str, partition: int) -> Checkpoint | None:
        with asking_redis():
            stored = self.redis.hget(self.key(topic, partition), CHECKPOINT)
        return Checkpoint.unpack(stored) if stored else None

    def checkpoints(self, topic: str, partitions: int) -> list[Checkpoint | None]:
        return [self.checkpoint(topic, partition) for partition in range(partitions)]

    def states(self, topic: str, partition: int, at: Checkpoint | None = None) -> States:
        """Reading raises Fenced unless the partition is still `at` that checkpoint, if one is given."""
        return States(
            lambda keys: self.read(topic, {partition: at} if at else {}, {partition: keys})[partition]
        )

    def read(
        self, topic: str, at: Mapping[int, Checkpoint], asked: Mapping[int, Sequence[bytes]]
    ) -> dict[int, list[bytes | None]]:
        """Partitions' values. Raises Fenced if one of them is in `at`, and has another checkpoint."""
        commands = [("HMGET", self.key(topic, p), *fields, CHECKPOINT) for p, fields in asked.items()]
        found = dict(zip(asked, self._in_one_trip(commands), strict=True))
        for partition, values in found.items():
            stored = values.pop()
            if partition in at and stored != at[partition].pack():
                raise Fenced(topic, partition)
        return found

    def advance(self, topic: str, moves: Mapping[int, Move]) -> None:
        """Make each partition's move, all or nothing. Raises Fenced if one was not where its move starts.

        The others are made even so. Call only once the outputs that go with the writes are acknowledged.
        """
        commands = []
        for partition, (old, new, writes) in moves.items():
            dropped = [] if all(writes.values()) else [key for key, value in writes.items() if value is None]
            kept = {key: value for key, value in writes.items() if value is not None} if dropped else writes
            heading = "EVAL", _ADVANCE, 1, self.key(topic, partition), old.pack() if old else b"", new.pack()
            commands.append((*heading, 2 * len(kept), *chain.from_iterable(kept.items()), *dropped))
        for partition, has_moved in zip(moves, self._in_one_trip(commands), strict=True):
            if not has_moved:
                raise Fenced(topic, partition)

    def _in_one_trip(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        with asking_redis(), self.redis.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            # The client would add the command, with its patient data, to an error that it raised.
            replies: list[Any] = pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception):
                    raise reply
        return replies

    def stored_partitions(self, topic: str) -> list[int]:
        start = self.key(topic, 0).removesuffix("0}")
        with asking_redis():
            keys = {key.decode() for key in self.redis.scan_iter(f"{start}*}}", count=10_000)}
        return sorted(int(key.removeprefix(start).removesuffix("}")) for key in keys)

    def put_in_place(self, draft: str, topic: str, partition: int) -> None:
        """Replace a partition's hash with a working copy from its slot, at once."""
        with asking_redis():
            self.redis.eval(_PUT_IN_PLACE, 2, draft, self.key(topic, partition))

    def offer_models(self, versions: Sequence[str]) -> None:
        """Say which models a worker has, so that `promote` can check a version from another machine."""
        with asking_redis():
            self.redis.set(f"{self.prefix}models", " ".join(versions), ex=10 * OFFER_SECONDS)

    def offered_models(self) -> list[str]:
        with asking_redis():
            return str((self.redis.get(f"{self.prefix}models") or b"").decode()).split()

    def has_reached(self, topic: str, ends: Sequence[int]) -> bool:
        """Whether each partition's state includes every event before its offset in `ends`."""
        return all(
            not end or ((at := self.checkpoint(topic, partition)) and at.offset >= end)
            for partition, end in enumerate(ends)
        )

    def scan(self, key: str) -> Iterator[dict[bytes, bytes]]:
        """A hash's fields, checkpoint aside, in pages. One may come twice if the hash is being written."""
        cursor = None
        while cursor != 0:
            with asking_redis():
                cursor, page = self.redis.hscan(key, cursor or 0, count=2_000)
            page.pop(CHECKPOINT, None)
            yield page
