"""`chartstream train JOB` and `chartstream evaluate JOB`, made from the job's options."""

import datetime as dt
import importlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, cast, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic.fields import FieldInfo

from core.feeds.records import ReadOptions
from streams.cli.options import models_option, paths_argument
from streams.cli.read_options import read_options
from streams.cli.reports import report_option, write_report
from streams.clients.model_store import ModelFolder
from streams.jobs.base import Action, BadOptions, Request, Task, flag_of


def job_command(action: Action, job: str) -> click.Command:
    return task_command(job, action, Task.of(action, job))


def task_command(name: str, action: str, task: Task) -> click.Command:
    """`action` goes into the name of the report's file."""

    @click.command(name, help=task.function.__doc__)
    @paths_argument
    @models_option
    @report_option
    @read_options
    def command(
        paths: Sequence[Path], models: Path, report_path: Path | None, reading: ReadOptions, **values: Any
    ) -> None:
        source_of = click.get_current_context().get_parameter_source
        given = {
            name: value for name, value in values.items() if source_of(name) is not ParameterSource.DEFAULT
        }
        try:
            options = task.parse(given)
            if name == "risk":
                _import_lightgbm_alone()
            version, report = task.function(Request(paths, reading, ModelFolder(models)), options)
        except BadOptions as error:
            raise click.UsageError(str(error)) from None
        write_report(report, version, action, paths, models, report_path)

    command.params[2:2] = [_flag(*field) for field in task.options.model_fields.items()]
    return command


def _import_lightgbm_alone() -> None:
    """It would import scikit-learn and pandas for wrappers that we never call, which takes two seconds."""
    hidden = {"sklearn", "pandas"} - sys.modules.keys()
    sys.modules.update(cast(Any, dict.fromkeys(hidden)))
    importlib.import_module("lightgbm")
    for name in hidden:
        del sys.modules[name]


def _flag(name: str, field: FieldInfo) -> click.Option:
    """It only passes text on. The options' own model converts and checks it."""
    extra = cast(dict[str, str], field.json_schema_extra)
    kinds = list(_kinds(field.annotation))
    settings: dict[str, Any] = {"default": field.default, "show_default": extra["shown"] or None}
    if kinds[0] is bool:
        settings["is_flag"] = True
    elif get_origin(kinds[0]) is Literal:
        settings["type"] = click.Choice(get_args(kinds[0]), case_sensitive=False)
    elif get_origin(kinds[0]) is list:
        settings["multiple"] = True
    else:
        settings["type"] = click.STRING
    names = {int: "INTEGER", float: "NUMBER", Path: "PATH", dt.date: "YYYY-MM-DD"}
    metavar = extra["metavar"] or names.get(kinds[0])
    return click.Option([flag_of(name), name], help=field.description, metavar=metavar, **settings)


def _kinds(annotation: Any) -> Iterator[Any]:
    """The members of a union, without their constraints."""
    if get_origin(annotation) in (None, Literal, list, dict):
        yield annotation
    else:
        for member in get_args(annotation):
            yield from _kinds(member)
