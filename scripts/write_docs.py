"""Write the two pages of the manual that come from the source: `.venv/bin/python scripts/write_docs.py`.

docs/columns.md comes from the list of metrics, and docs/api.md from the docstrings.
"""

import inspect
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from docstring_parser import Docstring, DocstringParam, DocstringStyle, parse

import earful
from earful.diagnosis import limits
from earful.metrics.catalog import METRICS, flag_explanations, settings_for
from earful.stream.driver import Driver
from earful.stream.intervals import Window
from earful.stream.meter import Source
from earful.stream.metric import Column, Metric
from earful.stream.rows import table_columns
from earful.stream.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- scripts/write_docs.py writes this page from the source. Change the text there. -->"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in [header, *rows]]
    lines = [re.sub(r" (--[a-z-]+)", r" `\1`", line) for line in lines]  # An option is set as code.
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def columns_page() -> Iterator[str]:
    yield "# Metrics, columns and flags"
    yield (
        "This page lists what [`earful analyze`](analyze.md) can compute, the columns of its table, and the flags that "
        "warn of a doubtful number. A column's name ends in its unit. [Models](models.md) explains the metrics."
    )
    yield "## Metrics"
    families = dict.fromkeys(metric.family for metric in METRICS if metric.family)
    groups = [
        f"`{option_name(family.name)}` for "
        + ", ".join(f"`{option_name(metric.name)}`" for metric in METRICS if metric.family == family)
        for family in families
    ]
    only_by_name = ", ".join(f"`{metric.name}`" for metric in METRICS if metric.only_by_name)
    yield (
        f"Give these names to `--metrics`, with commas between. It also takes {'; '.join(groups)}; "
        f"and `all` for every metric except {only_by_name}."
    )
    rows = [[f"`{option_name(each.name)}`", each.description, each.model, shortest_sound(each)] for each in METRICS]
    yield table(["Metric", "Measures", "Follows", "Shortest sound"], rows)
    yield (
        "A shorter sound is an error. `stationary`, `tones` and `audibility` need more than that to give values, and "
        "leave their columns empty for a sound under 0.2 s, 0.4 s and 3 s."
    )

    yield "## Columns of every row"
    yield column_table([*table_columns(Settings((), every_rpm=100)), *limits.COLUMNS])

    yield "## Columns of each metric"
    for metric in METRICS:
        yield from metric_section(metric)

    yield "## Flags"
    yield (
        "A flag in the column `flags` is a reason to doubt the numbers in its row. "
        "[Analysing](analyze.md#flags) says when each is raised. "
        "[Environmental noise](environment.md#gaps) and [nodes](network.md#health) have further flags."
    )
    yield table(["Flag", "Meaning"], [[f"`{name}`", text] for name, text in sorted(flag_explanations().items())])


def option_name(name: str) -> str:
    return name.replace("_", "-")


def shortest_sound(metric: Metric) -> str:
    shortest_s = Driver(settings_for(metric.name), [Source(48000)], Window()).pipeline.shortest_s
    return f"{shortest_s:g} s" if shortest_s >= 0.1 else f"{1000 * shortest_s:g} ms"


def metric_section(metric: Metric) -> Iterator[str]:
    columns = metric.columns(settings_for(metric.name))
    if not columns:
        return
    yield f"### {option_name(metric.name)}"
    if parts := [f"`{need.name}`" for need in metric.needs if need in METRICS and need.columns(Settings((need,)))]:
        yield f"This metric also gives the columns of {', '.join(parts)}."
    yield column_table(columns)


def column_table(columns: Iterable[Column]) -> str:
    """Give each column a row. A run of columns with one description, such as the bands of a spectrum, shares one."""
    rows = []
    for description, run in itertools.groupby(columns, key=lambda column: column.description):
        first, *others = run
        names = f"`{first.name}` to `{others[-1].name}`" if others else f"`{first.name}`"
        if first.pair:
            description += f". With two channels, `pair_{first.name}` is the higher ear's value."
        rows.append([names, description])
    return table(["Column", "Meaning"], rows)


#: The section of each name directly under `earful`, by the package that defines it.
SECTIONS = {
    "audio": "Files and tables",
    "batch": "Files and tables",
    "tables": "Files and tables",
    "metrics": "Metrics",
    "stream": "Metrics",
    "diagnosis": "Diagnosis",
    "rotation": "Rotation",
    "support": "Errors and warnings",
}
#: The section of each module that users reach through `earful`.
MODULES = {
    "ecma": "ECMA-418-2",
    "moore_glasberg": "Moore-Glasberg loudness",
    "environment": "Environmental noise",
    "jury": "Listening tests",
    "rating": "Rating models",
    "surrogate": "The surrogate",
    "plots": "Plots",
    "signals": "Test signals",
}
#: The public names of the modules that have no `__all__`.
PUBLIC = {"plots": ("against_level", "against_time", "bark_map", "ranking"), "signals": ("at_level", "noise", "tone")}
#: Methods and properties that other parts of Earful call, and users do not.
INTERNAL = set(
    "account arguments classes cells columns_in estimate event_rows moved needs_to_learn needs_to_rate process "
    "since subject within".split()
)
#: A parameter that this many functions describe in the same words is explained once, at the top of the page.
LEAST_SHARED = 5


def public_names() -> dict[str, dict[str, Any]]:
    """Give each section's functions and classes by their full names, the functions first."""
    sections: dict[str, dict[str, Any]] = {title: {} for title in [*SECTIONS.values(), *MODULES.values()]}
    for name in earful.__all__:
        thing = getattr(earful, name)
        if inspect.ismodule(thing):
            for member in PUBLIC.get(name) or thing.__all__:
                sections[MODULES[name]][f"earful.{name}.{member}"] = getattr(thing, member)
        elif name != "__version__":
            sections[SECTIONS[thing.__module__.split(".")[1]]][f"earful.{name}"] = thing
    return {
        title: dict(sorted(things.items(), key=lambda item: (inspect.isclass(item[1]), item[0])))
        for title, things in sections.items()
    }


def api_page() -> Iterator[str]:
    sections = public_names()
    everything = {name: thing for things in sections.values() for name, thing in things.items()}
    counts = Counter(bullet(each) for thing in everything.values() for each in described(docstring(thing), "param"))
    shared = [text for text, count in sorted(counts.items()) if count >= LEAST_SHARED]

    yield "# Python reference"
    yield (
        "This page lists every public function and class, with the text of its docstring. "
        "[Using Earful from Python](python.md) is the introduction. In the examples, `np` is NumPy, `Path` is "
        "from `pathlib`, `tone` and `noise` are from `earful.signals`, and `cab.wav` is a recording of two channels."
    )
    for title, things in sections.items():
        links = [f"[`{name.removeprefix('earful.')}`](#{anchor(name)})" for name in things]
        yield f"**{title}:** {', '.join(links)}"
    yield "## Common parameters"
    yield "Many functions take these. A function's entry repeats one only to say more about it."
    yield "\n".join(shared)
    for title, things in sections.items():
        yield f"## {title}"
        for name, thing in things.items():
            yield from entry(name, thing, shared, everything)


def anchor(name: str) -> str:
    """Name an entry's anchor. Headings will not do, since `annoyance` and `Annoyance` differ only in case."""
    return f"class-{name}".lower() if name.rpartition(".")[2][0].isupper() else name


def entry(name: str, thing: Any, shared: list[str], everything: dict[str, Any]) -> Iterator[str]:
    text = docstring(thing)
    parameters = described(text, "param")
    yield f'<a id="{anchor(name)}"></a>'
    yield f"### {name}"
    if parameters:
        yield f"`{name}{signature(thing)}`"
    yield from filter(None, [text.short_description, text.long_description])
    if inspect.isclass(thing):
        for base_name, base in everything.items():
            if base is next((each for each in thing.__mro__[1:] if each in everything.values()), None):
                yield f"It is a kind of [`{base_name}`](#{anchor(base_name)})."
    if own := [each for each in map(bullet, parameters) if each not in shared]:
        yield "\n".join(own)
    if text.returns and text.returns.type_name != "None":
        yield f"Returns `{text.returns.type_name}`. {one_line(text.returns.description)}".strip()
    for error in text.raises:
        yield f"Raises `{error.type_name}`. {one_line(error.description)}"
    if inspect.isclass(thing) and (members := [*map(bullet, described(text, "attribute")), *methods(thing)]):
        yield "It has:"
        yield "\n".join(members)
    for section in text.meta:
        if section.args == ["references"]:
            yield f"Source: {one_line(section.description)}"
    if example := (inspect.getdoc(thing) or "").partition("Examples\n--------\n")[2]:
        yield f"```pycon\n{example}\n```"


def docstring(thing: Any) -> Docstring:
    return parse(inspect.getdoc(thing) or "", DocstringStyle.NUMPYDOC)


def described(text: Docstring, kind: str) -> list[DocstringParam]:
    """List the entries under Parameters (the `kind` "param") or under Attributes ("attribute")."""
    return [each for each in text.params if each.args[0] == kind]


def bullet(entry: DocstringParam) -> str:
    names = ", ".join(f"`{name}`" for name in entry.arg_name.split(", "))
    kind = f" ({entry.type_name})" if entry.type_name else ""
    return f"- {names}{kind}: {one_line(entry.description)}".removesuffix(": ")


def methods(kind: type) -> Iterator[str]:
    """List the methods and properties that a class defines and documents, each with its summary and parameters."""
    for name, member in vars(kind).items():
        is_member = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if is_member and member.__doc__ and not name.startswith("_") and name not in INTERNAL:
            call = signature(member).replace("self, ", "").replace("self", "") if inspect.isfunction(member) else ""
            yield f"- `{name}{call}`: {docstring(member).short_description}"
            yield from (f"  {bullet(each)}" for each in described(docstring(member), "param"))


def signature(thing: Any) -> str:
    """Give the parameters and their defaults, without the annotations that the docstring puts into words."""
    parameters = []
    for parameter in inspect.signature(thing).parameters.values():
        default = ... if inspect.isfunction(parameter.default) else parameter.default
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...").replace("'", '"')


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def pages() -> dict[Path, str]:
    """Give the text that each page should have."""
    parts = {"columns.md": columns_page(), "api.md": api_page()}
    return {DOCS / name: "\n\n".join([NOTICE, *paragraphs]) + "\n" for name, paragraphs in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
