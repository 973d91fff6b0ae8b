"""`chartstream doctor`"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import orjson

from core.errors import UserError
from streams.cli.connection import connection_options
from streams.cli.options import models_option
from streams.kafka import Cluster
from streams.models import ModelFolder
from streams.ops.doctor.findings import Finding, examine
from streams.ops.doctor.kafka_checks import check_topics, check_workers
from streams.ops.doctor.model_checks import check_live_models, check_newest_models
from streams.ops.doctor.redis_checks import check_redis, check_state
from streams.ops.doctor.security_checks import check_security
from streams.settings import Settings
from streams.store import Store

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_REACH_KAFKA = "check CHARTSTREAM_BROKERS, and the protocol, user, password and CA in CHARTSTREAM_KAFKA_*"
_REACH_REDIS = "check the URL, user, password and CA in CHARTSTREAM_REDIS_*, and the user's ACL"


@click.command("doctor")
@models_option
@click.option("--strict", is_flag=True, help="Exit with 1 for a warning, too.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each finding.")
@connection_options
def command(settings: Settings, models: Path, strict: bool, as_json: bool) -> None:
    """Check Kafka, Redis, the state, the models and the credentials, and give remedies.

    It changes nothing, and exits with 1 if a check fails.
    """
    levels = Counter[str]()
    for finding in _findings(settings, ModelFolder(models)):
        levels[finding.level] += 1
        if as_json:
            click.echo(orjson.dumps(finding))
            continue
        level = click.style(f"{finding.level:4}", fg=_COLOURS[finding.level])
        click.echo(f"{level}  {finding.subject:8}  {finding.text}")
        if finding.remedy:
            click.echo(f"{'':16}remedy: {finding.remedy}")
    if not as_json:
        click.echo(f"\nFailures: {levels['fail']}. Warnings: {levels['warn']}.")
    if levels["fail"] or (strict and levels["warn"]):
        sys.exit(1)


def _findings(settings: Settings, folder: ModelFolder) -> Iterator[Finding]:
    cluster: Cluster | None = None
    store: Store | None = None
    try:
        brokers = len((reached := Cluster(settings)).metadata().brokers)
    except UserError as error:
        yield Finding("fail", "kafka", str(error), _REACH_KAFKA)
    else:
        cluster = reached
        yield Finding("ok", "kafka", f"reached over {settings.kafka_protocol}; brokers: {brokers}")
        yield from examine("topics", check_topics(cluster), "retention and replicas are sound", _REACH_KAFKA)
        yield from examine("workers", check_workers(cluster), "every topic with events has one", _REACH_KAFKA)
    try:
        store = Store(settings)
    except UserError as error:
        yield Finding("fail", "redis", str(error), _REACH_REDIS)
    else:
        yield from examine("redis", check_redis(store), "persists and never evicts the state", _REACH_REDIS)
    yield from examine("models", check_newest_models(folder), "")
    if cluster and store:
        yield from examine("models", check_live_models(folder, cluster, store), "none is live yet")
        yield from examine("state", check_state(cluster, store), "every partition can resume from the log")
    yield from examine("security", check_security(settings), "nothing is open to the network or other users")
