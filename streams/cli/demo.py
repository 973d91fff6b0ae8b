"""`chartstream demo`"""

import click


@click.command("demo")
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    help="Stop this long after the first results.  [default: run until Ctrl-C]",
)
def command(seconds: float | None) -> None:
    """Simulate a population, train on it, stream it through the real agents, and open the console."""
    from streams.demo.running import run_demo
    from streams.settings import load_settings

    run_demo(load_settings(), seconds)
