"""`chartstream send`"""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from core.feeds.records import ReadOptions
from streams.cli.connection import connection_options
from streams.cli.read_options import read_options
from streams.progress import Progress

if TYPE_CHECKING:
    import polars as pl

    from streams.admin.claim_owners import ClaimOwners
    from streams.feeds.finding import Source
    from streams.feeds.reading import Messages, Totals
    from streams.feeds.rejects import Rejects
    from streams.feeds.watching import DropFolder
    from streams.settings import Settings

Publish = Callable[[Iterator["Messages"]], None]
_SECONDS_BETWEEN_LOOKS = 0.5


@click.command("send")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Print the events as JSON Lines, and publish nothing.")
@click.option("--backfill", is_flag=True, help="Build state without scores or alerts.")
@click.option(
    "--watch",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Send each file that arrives in this folder, until stopped.",
)
@click.option(
    "--settle",
    default=3.0,
    type=click.FloatRange(0, min_open=True),
    help="Seconds for which a watched file must stay unchanged.",
)
@click.option(
    "--rejects",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file that refused records are added to.  [default: rejects-<time>.csv]",
)
@read_options
@connection_options
def command(
    paths: Sequence[Path],
    dry_run: bool,
    backfill: bool,
    watch: Path | None,
    settle: float,
    rejects: Path | None,
    reading: ReadOptions,
    settings: Settings,
) -> None:
    """Publish files as events: X12, FHIR, HL7 v2, tables, notes or JSON Lines.

    Totals go to standard error. Sending a file twice changes nothing. The exit status is 3 if some
    records were refused, and 1 if nothing could be read or sent. --id-map also merges what was sent
    before, and needs no files for that.
    """
    from streams.feeds.merging import merge_messages
    from streams.feeds.reading import Totals, read_messages
    from streams.feeds.rejects import Rejects
    from streams.feeds.watching import DropFolder

    if (paths and watch) or not (paths or watch or reading.id_map):
        raise click.UsageError("Give either files and folders to send, or --watch DIR.")
    reading = replace(reading, backfill=backfill)
    if not dry_run:
        from streams.clients.site_keys import lazy_id_key

        reading = replace(reading, local_key=lazy_id_key(settings))
    rejects = rejects or Path(time.strftime("rejects-%Y%m%d-%H%M%S.csv"))
    merged = False
    with Rejects(rejects) as refusals, _publisher(settings, dry_run) as publish:

        def send(sources: Sequence[Path | Source]) -> Totals:
            nonlocal merged
            totals = Totals(refusals.write)
            options = reading if dry_run else replace(reading, find_patients=_stored_patients(settings))
            publish(read_messages(sources, options, totals, shared=not dry_run))
            if not merged and (totals.events or not sources):
                publish(merge_messages(reading, totals))
                merged = True
            _report(totals, refusals)
            return totals

        if watch:
            _watch(DropFolder(watch, settle, remember=not dry_run), send)
        else:
            sys.exit(send(paths).exit_status)


def _stored_patients(settings: Settings) -> Callable[[pl.Series], pl.Series]:
    """Few deliveries need it, so nothing is loaded until one does."""

    @cache
    def owners() -> ClaimOwners:
        from streams.admin.claim_owners import ClaimOwners

        return ClaimOwners(settings)

    return lambda claim_ids: owners().find(claim_ids)


@contextmanager
def _publisher(settings: Settings, dry_run: bool) -> Iterator[Publish]:
    """The function returns only once its messages are safe."""
    if dry_run:
        yield _print
        return
    from streams.clients.producer import Sender
    from streams.clients.site_topics import CHECK_SETTINGS, require_same_inputs, require_site

    with Sender(settings) as sender:
        require_site(sender.cluster)

        @cache
        def prepare(topic: str) -> None:
            require_same_inputs(sender.cluster, [topic])
            if sender.cluster.ensure_topics([topic]):
                made = f"Made the topic {settings.topic(topic)}, which no worker has read"
                click.echo(f"{made}. If one should have, {CHECK_SETTINGS}.", err=True)

        def publish(chunks: Iterator[Messages]) -> None:
            progress, sent = Progress(), 0
            for topic, keys, values in chunks:
                prepare(topic)
                sender.send(topic, keys, values)
                sent += len(values)
                progress.tick(f"{sent:,} events sent")
            sender.flush()

        yield publish


def _print(chunks: Iterator[Messages]) -> None:
    for chunk in chunks:
        sys.stdout.buffer.write(b"\n".join(chunk.values) + b"\n")
    sys.stdout.buffer.flush()


def _report(totals: Totals, refusals: Rejects) -> None:
    if totals.events:
        click.echo(totals.summary(), err=True)
    elif len(totals.files) > 1 or totals.refused > 1:
        click.echo(f"{totals.summary()}\nError: nothing to send", err=True)
    else:
        click.echo(f"Error: nothing to send: {totals.why_nothing()}", err=True)
    if totals.refused > (not totals.events):
        click.echo(refusals.where(), err=True)


def _watch(folder: DropFolder, send: Callable[[Sequence[Source]], Totals]) -> None:
    """The first signal lets the files at hand finish; a second ends the process at once."""
    stopping = threading.Event()

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop)
    click.echo("Watching for files. Press Ctrl-C to stop.", err=True)
    if held := folder.held_back():
        click.echo(
            f"{len(held):,} files with refusals are not sent again, since they could undo later ones "
            f"(first: {held[0]}). To send one all the same, touch it.",
            err=True,
        )
    while not stopping.is_set():
        for sources in folder.deliveries():
            folder.finish(sources, send(sources).files)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
