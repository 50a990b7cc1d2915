"""`earful metrics`."""

import textwrap
from typing import Annotated

from typer import Argument

_WIDTH = 100


def metrics(
    names: Annotated[
        list[str] | None, Argument(metavar="METRIC...", help="Explain each column of these metrics.")
    ] = None,
) -> None:
    """List the metrics that analyze can compute, with their columns."""
    from earful.metrics.catalog import METRICS, settings_for

    settings = settings_for(names or "all")
    for metric in METRICS:
        if names and metric not in settings.metrics:
            continue
        family = f" (also in {metric.family.name})" if metric.family else ""
        _print(f"{metric.name}{family}".replace("_", "-") + f": {metric.description} [{metric.model}]", indent=0)
        columns = metric.columns(settings)
        if names:
            for column in columns:
                _print(f"{column.name}: {column.description}".replace("`", ""), indent=4)
        elif columns:
            print(textwrap.indent(textwrap.fill(", ".join(column.name for column in columns), _WIDTH - 4), "    "))
    if not names:
        print("\nTo have the columns explained, name a metric, as in: earful metrics loudness")


def _print(text: str, indent: int) -> None:
    print(textwrap.fill(text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 8)))
