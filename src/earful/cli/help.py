"""Help that lists commands and options under headings. Typer has headings only in its slow, boxed style."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperGroup

#: The commands of `earful`, by the job that they serve.
JOBS = {
    "Try it": "demo",
    "Measure recordings": "analyze metrics",
    "Find what makes a product annoying, and what would help": "advise filter compare orders",
    "Assess and monitor environmental noise": "environment monitor collect",
    "Run a listening test, and predict its ratings": "jury learn rate",
    "Speed up large archives and small computers": "surrogate",
}

#: Headings for the options that only one command has, by that command's name.
OWN_HEADINGS = {
    "analyze": {
        "What to compute": "--metrics --every --every-rpm --statistic --field --weighting --limits",
    },
    "advise": {"Treatments to try": "--model --target --bands --gain --field --weighting"},
    "filter": {"Treatments (each may be repeated)": "--band --tone --order"},
    "compare": {"What to compute": "--metrics --field --weighting"},
    "orders": {"Orders": "--orders --every-rpm --highest-order --revolutions --width --weighting"},
    "environment": {
        "What to assess": "--since --until --exclude --exclude-flags --channels --db --node --metrics --field",
        "Day, evening and night": "--indicator --hours",
        "Events": "--threshold --min-pause --min-duration --event-level --above",
        "Rating level": "--adjust --add-adjustments",
        "Share of people highly annoyed": "--source --curve --community-tolerance",
    },
    "monitor": {
        "Source of sound": "--device --list-devices --file --realtime --sample-rate --channel-count --format",
        "What to compute": "--metrics --engine",
        "Sending to a broker": "--mqtt --mqtt-ca --mqtt-credentials --node --position --spool --spool-limit --linger",
    },
    "collect": {
        "Broker": "--mqtt --mqtt-ca --mqtt-credentials",
        "Database": "--db --keep",
        "Dashboard": "--timezone --hours --tiles --tiles-credit --port --host",
    },
    "learn": {
        "The rated sounds": "--audio --feature-table",
        "The model": "--model --features --direction --ecma --split --epochs --patience --seed",
    },
    "new": {
        "The test": "--method --scales --language --clip --repeats",
        "Playback": "--equal-loudness --headphone-filter --headphone-response",
    },
    "label": {"The examples": "--levels --copies --variants --scenes --synthetic --exclude --test-only --split --seed"},
}

#: Headings for the options that several commands share. They follow a command's own headings.
SHARED_HEADINGS = {
    "Calibration (give one, unless the file or an earful.toml has it)": (
        "--calibrate --calibrator --calibrator-db --pa-per-unit --full-scale-peak-db --leq --calibration-table"
    ),
    "Output": (
        "--output --report --report-audio --json --events --event-audio --summary --half-hours --series "
        "--series-format --specific --overwrite"
    ),
    "Reading the ratings": (
        "--scale --file-column --rating-column --listener-column --repeat-column --group-column --where "
        "--drop-invalid --exclude --include"
    ),
    "Part of each recording": "--channels --start --end --skip",
    "Time of the recordings": "--timezone --recorder-offset --start-time --time-format --stamps-mark-end --join",
    "Speed of a rotating machine": (
        "--tacho-channel --pulses-per-rev --tacho-threshold --tacho-hysteresis --tacho-falling --tacho-smoothing "
        "--rpm-channel --rpm-per-unit --rpm-table --rpm --rpm-offset --rpm-held --ratio"
    ),
    "Large jobs": "--engine --scheduler",
}


class CommandWithHeadings(TyperCommand):
    """A command whose help groups its options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Say how to write a number, since "2,83" and "94dB" are common slips."""
        try:
            return super().parse_args(ctx, args)
        except BadParameter as error:
            if re.search("valid (number|float)", error.message):
                error.message = "Give a number with a decimal point, and without a comma or a unit."
                if error.param and error.param.multiple:
                    error.message += " For several numbers, repeat the option."
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Name the arguments plainly, where Typer would write "{PATH...}..."."""
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        names = [_argument_name(each) if each.required else f"[{_argument_name(each)}]" for each in arguments]
        return [*names, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], {}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if parameter.param_type_name == "argument":
                arguments.append((_argument_name(parameter), record[1] if record else ""))
            elif record:
                options[parameter.opts[0]] = record
        _write_section(formatter, "Arguments", arguments)
        headings = OWN_HEADINGS.get(self.name or "", {}) | SHARED_HEADINGS
        _write_under_headings(formatter, options, headings, "Other options")


class GroupByJob(TyperGroup):
    """The `earful` command, whose help sorts its commands by job."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        summaries = {name: (name.ljust(width), each.get_short_help_str(200)) for name, each in self.commands.items()}
        _write_under_headings(formatter, summaries, JOBS, "Other commands")
        records = [parameter.get_help_record(ctx) for parameter in self.get_params(ctx)]
        _write_section(formatter, "Options", [record for record in records if record])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and Path(args[0]).suffix and Path(args[0]).is_file():
            ctx.fail(f"{args[0]} is a file, and a command must come first, as in: earful analyze {args[0]}")
        return super().resolve_command(ctx, args)


def _argument_name(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())


def _write_under_headings(
    formatter: Any, records: Mapping[str, tuple[str, str]], headings: Mapping[str, str], other_heading: str
) -> None:
    """Write each record under the first heading that names it, and the rest under `other_heading`."""
    left = dict(records)
    for heading, names in headings.items():
        _write_section(formatter, heading, [left.pop(name) for name in names.split() if name in left])
    _write_section(formatter, other_heading if len(left) < len(records) else "Options", left.values())


def _write_section(formatter: Any, heading: str, records: Iterable[tuple[str, str]]) -> None:
    if records := list(records):
        with formatter.section(heading):
            formatter.write_dl(records)
