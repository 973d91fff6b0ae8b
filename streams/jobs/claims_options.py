"""What the jobs that learn from claims have in common."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import FilePath

from core.contracts.errors import UserError
from streams.jobs.base import Names, Options, Request, option

LAG = "How late claims with no received date arrive."
HOLDOUT = "Learn only from claims before this day, and measure the model on the time after it."
GROUPS = "A JSON file of your own groups of diagnoses, procedures, drugs or specialties."
Json = FilePath | list[Any] | dict[str, Any]
"""A JSON file or, from Python, what it would hold."""


class ComparisonOptions(Options):
    baseline: Names = option(
        [], "A member attribute that holds another score to compare with, such as HCC.", metavar="ATTRIBUTE"
    )
    subgroup: Names = option([], "A member attribute to give the figures by.", metavar="ATTRIBUTE")

    def reading_them(self, request: Request) -> Request:
        """They may be columns of the member files, which are otherwise left unread."""
        return replace(request, reading=replace(request.reading, attributes=(*self.baseline, *self.subgroup)))


def content_of(given: Json) -> Any:
    try:
        return json.loads(given.read_bytes()) if isinstance(given, Path) else given
    except (ValueError, RecursionError) as error:
        raise UserError(f"{given} is not JSON: {error}") from None
