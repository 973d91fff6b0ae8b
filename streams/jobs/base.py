"""What every job's `train` and `evaluate` take and return."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from core.contracts import agents
from core.contracts.errors import UserError
from core.feeds.records import ReadOptions
from streams.clients.model_store import ModelFolder
from streams.progress import Progress

if TYPE_CHECKING:
    from core.ml.report import Report

Action = Literal["train", "evaluate", "recalibrate"]


class BadOptions(UserError):
    """Options that are wrong, or do not go together."""


def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine has."""
    import joblib

    return int(joblib.cpu_count())


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split(value: Any) -> list[str]:
    return [name.strip() for text in _listed(value) for name in text.split(",") if name.strip()]


Several = Annotated[list[str], BeforeValidator(_listed)]
"""An option that may be repeated."""
Names = Annotated[list[str], BeforeValidator(_split)]
"""One that may also hold several names, with commas between them."""


def option(default: Any, help: str = "", *, shown: str = "", metavar: str = "", **limits: Any) -> Any:
    """A field of `Options`. `shown` describes a default of None, and `limits` are pydantic's."""
    return Field(default, description=help, json_schema_extra={"shown": shown, "metavar": metavar}, **limits)


def flag_of(field_name: str) -> str:
    """A name that Python reserves ends in an underscore."""
    return "--" + field_name.rstrip("_").replace("_", "-")


class Options(BaseModel):
    """A field `max_age` is the flag `--max-age` and the keyword `max_age=`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class ModelChoice(Options):
    version: str | None = option(None, "The model to measure.", shown="the newest")


@dataclass(frozen=True)
class Request:
    paths: Sequence[Path]
    reading: ReadOptions
    folder: ModelFolder
    progress: Progress = field(default_factory=Progress)


class Result(NamedTuple):
    """A model that was trained is already saved."""

    version: str
    report: "Report"


class Task(NamedTuple):
    function: Callable[[Request, Any], Result]
    options: type[Options]

    @classmethod
    def of(cls, action: Action, job: str) -> "Task":
        if job not in agents.TRAINED_JOBS:
            raise BadOptions(f"the job should be one of {', '.join(agents.TRAINED_JOBS)}")
        function = getattr(importlib.import_module(f"streams.jobs.{job}"), action)
        return cls(function, get_type_hints(function)["options"])

    def parse(self, given: Mapping[str, Any]) -> Options:
        try:
            return self.options(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["type"] == "extra_forbidden":
                known = ", ".join(self.options.model_fields)
                raise BadOptions(f"no option {fault['loc'][0]!r}: use {known}") from None
            raise BadOptions(
                f"{flag_of(str(fault['loc'][0]))}: {fault['msg'].removeprefix('Value error, ')}"
            ) from None
