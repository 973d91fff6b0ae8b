"""The entry point. A command's module is imported only when it runs, so that `--help` is instant."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import click

from core.contracts.errors import UserError, describe_crash, describe_os_error
from streams.exiting import run_and_exit
from streams.worker.memory import collect_seldom

COMMANDS = {
    "demo": "Simulate a population, train on it and stream it through the agents.",
    "run": "Stream files through the agents, with no servers to set up.",
    "train": "Fit a model and save it.",
    "evaluate": "Measure a saved model on other data.",
    "recalibrate": "Save a model with other calibration or thresholds.",
    "simulate": "Write a simulated population of patients and claims.",
    "segment": "Print a note with its topics in colour.",
    "headers": "Add your notes' own headers to the notes model.",
    "code": "Suggest ICD-10 codes for a note.",
    "codes": "Load a new release of ICD-10-CM.",
    "cost-benefit": "Estimate what a year of coding suggestions would pay.",
    "worker": "Run the service on your Kafka and Redis.",
    "send": "Publish files as events.",
    "rescore": "Score every known patient as of a date.",
    "promote": "Make a model version live, or run it in shadow.",
    "compare": "Compare a shadow model with the live one.",
    "patient": "Explain one patient's score.",
    "worklist": "List open alerts, or the highest risks, for a spreadsheet or a program.",
    "history": "Show what was published for a patient on any past day.",
    "outcomes": "Count the alerts that came true.",
    "console": "Open the console on a database, with no servers.",
    "erase": "Remove a patient and block their later events.",
    "lag": "Show how far the workers are behind.",
    "tail": "Follow a topic.",
    "dead-letters": "List, show and replay refused events.",
    "doctor": "Check Kafka, Redis and the models, and give remedies.",
    "secrets": "Set up a site's secrets.",
    "topics": "Create the topics, or add partitions.",
    "database": "Fill the database again, or migrate it.",
    "state": "Back up, restore, rebuild or recover the state in Redis.",
}


class LazyGroup(click.Group):
    """Makes a command only when it is asked for."""

    def __init__(
        self, summaries: Mapping[str, str], load: Callable[[str], click.Command], **options: Any
    ) -> None:
        super().__init__(**options)
        self._summaries = summaries
        self._load = load

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._load(cmd_name) if cmd_name in self._summaries else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)
        except OSError as error:
            if cause := describe_os_error(error):
                raise click.ClickException(cause) from None
            raise


def _load_command(name: str) -> click.Command:
    if name in ("train", "evaluate"):
        from core.contracts.agents import JOBS, TRAINED_JOBS

        summaries = {job: JOBS[job].summary for job in TRAINED_JOBS}
        return LazyGroup(summaries, lambda job: _load_job(name, job), name=name, help=COMMANDS[name])
    command: click.Command = importlib.import_module(f"streams.cli.{name.replace('-', '_')}").command
    return command


def _load_job(action: Any, job: str) -> click.Command:
    from streams.cli.jobs import job_command

    return job_command(action, job)


cli = click.version_option(package_name="chartstream")(
    LazyGroup(
        COMMANDS,
        _load_command,
        name="chartstream",
        help="Disease risk, cost forecasts, ICD-10 suggestions and note segments, as a stream.",
        context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    )
)


def _report_crash(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    print(f"Unexpected {describe_crash(error)}", file=sys.stderr)


def main() -> None:
    # Nearly every file that a command writes holds patient data.
    os.umask(0o077)
    if not os.environ.get("CHARTSTREAM_DEBUG"):
        sys.excepthook = _report_crash
    collect_seldom()
    run_and_exit(cli)
