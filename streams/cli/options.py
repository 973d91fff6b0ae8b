"""Arguments that several commands share."""

from pathlib import Path

import click

paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
models_option = click.option(
    "--models",
    envvar="CHARTSTREAM_MODELS",
    default="models",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of models.",
)
wait_option = click.option(
    "--wait",
    default=30.0,
    type=click.FloatRange(0),
    help="Seconds to wait for the workers to apply it. The exit status is 3 if they have not.",
)
