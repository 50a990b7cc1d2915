"""The `earful` command. A command imports what it needs when it runs, so that help is quick."""

import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from earful.cli import jury, surrogate
from earful.cli.analyze import analyze
from earful.cli.collect import collect
from earful.cli.demo import demo
from earful.cli.diagnose import FilterCommand, advise, compare, filter_
from earful.cli.environment import environment
from earful.cli.help import CommandWithHeadings, GroupByJob
from earful.cli.learn import learn, rate
from earful.cli.metrics import metrics
from earful.cli.monitor import monitor
from earful.cli.orders import orders
from earful.support.errors import EarfulError
from earful.support.memory import tune_process
from earful.version import __version__

app = typer.Typer(
    cls=GroupByJob,
    epilog="For a command's options, run: earful COMMAND --help",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo, analyze, metrics, advise, compare, orders, environment, monitor, collect, learn, rate):
    app.command(cls=CommandWithHeadings)(command)
app.command("filter", cls=FilterCommand)(filter_)
app.add_typer(jury.app, name="jury")
app.add_typer(surrogate.app, name="surrogate")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"earful {__version__}")
        raise typer.Exit


@app.callback()
def earful(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Earful tells how annoying a sound is, why, and what would help."""


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from earful.cli.terminal import say

        say(record.getMessage())


def main() -> None:
    """Run the command.

    It exits with 0 if all went well, 1 if some file failed, 2 if the command could not run, 3 if a limit was missed,
    and 130 if it was interrupted.
    """
    # Earful runs its own threads and has no work for those of BLAS, which spin for a while after they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    log = logging.getLogger("earful")
    log.setLevel(logging.INFO)
    log.addHandler(_ToTerminal())
    try:
        app()
    except EarfulError as error:
        log.error("Error: %s", error)
        sys.exit(2)
    finally:
        gc.freeze()
