"""`chartstream worker`"""

import logging
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from core.contracts.agents import JOBS
from core.contracts.errors import UserError
from core.feeds.records import ReadOptions
from streams.cli.connection import connection_options
from streams.cli.options import models_option
from streams.cli.read_options import read_options

if TYPE_CHECKING:
    from streams.settings import Settings

log = logging.getLogger(__name__)


def _jobs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    jobs = [job.strip().lower() for text in given for job in text.split(",") if job.strip()]
    if set(jobs) - set(JOBS):
        raise click.BadParameter(f"choose from {', '.join(JOBS)}")
    return jobs


@click.command("worker")
@models_option
@click.option(
    "--agents",
    envvar="CHARTSTREAM_AGENTS",
    multiple=True,
    callback=_jobs,
    help=f"Any of {', '.join(JOBS)}, with commas.  [default: all that have a model]",
)
@connection_options
@read_options
def command(models: Path, agents: list[str], settings: "Settings", reading: ReadOptions) -> None:
    """Run the service on your Kafka and Redis. Start more workers to scale out.

    The options for reading files apply to messages on the raw topic.
    """
    from streams.console.app import open_console
    from streams.monitoring.logs import configure_logging
    from streams.worker.agent import Backend
    from streams.worker.app import Worker
    from streams.worker.steps import plan_agents

    # A folder that is mistyped or not mounted must not start a site with no risk model.
    if not agents and not models.is_dir():
        raise UserError(
            f"{models} is not a folder: give --models, or --agents coding,notes,raw for the starters"
        )
    plan = plan_agents(models, agents or JOBS, reading)
    if lacking := [job for job in agents if not plan.serves(job)]:
        raise UserError(f"{models} has no {lacking[0]} model: run `chartstream train {lacking[0]}` first")
    # Before logging starts, so that a bad setting gets one line.
    worker = Worker(settings, plan, Backend())
    configure_logging()
    if idle := [job for job in agents or JOBS if not plan.serves(job)]:
        log.info("no model for %s", ", ".join(idle))
    with worker.monitor, closing(open_console(worker)):
        worker.serve()
