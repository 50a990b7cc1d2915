"""`earful jury check`."""

from dataclasses import asdict
from typing import Any

from earful.cli import options
from earful.cli.groups import with_groups


@with_groups
def check(
    *,
    ratings: options.RatingsFile,
    as_json: options.Json = False,
    report: options.Report = None,
    layout: options.RatingsLayout,
    overwrite: options.Overwrite = False,
) -> None:
    """Screen the listeners, and give each sound's mean rating.

    It also says which sounds differ. It checks several scales together: those of a study, the eight attributes of a
    soundscape, or those that --rating-column lists with commas between.

    \b
    Example:
      earful jury check study.toml --report panel.html
    """
    from earful import jury
    from earful.cli import terminal
    from earful.jury.attributes import check_scales, find_scales
    from earful.report.attributes import profile_document, profile_json
    from earful.report.differences import add_differences
    from earful.report.panel import panel_document
    from earful.support.outputs import REPORT, check_outputs

    options.check_report(report)
    check_outputs([(report, REPORT)], [ratings], overwrite)
    columns, conditions = layout.columns(), layout.conditions()
    exclude, include = layout.exclude or [], layout.include or []
    reading: dict[str, Any] = {
        "scale": layout.scale,
        "columns": columns,
        "where": conditions,
        "drop_invalid": layout.drop_invalid,
    }
    if scales := find_scales(ratings, columns, conditions):
        profile = check_scales(ratings, scales, **reading, exclude=exclude, include=include)
        source = ", ".join([ratings.name, *(f"rows with {name} = {value}" for name, value in conditions.items())])
        terminal.show_document(profile_document(profile, source), report, profile_json(profile) if as_json else None)
        return
    answers = jury.read_ratings(ratings, **reading, include=include)
    panel = jury.check(answers, exclude=exclude, include=include)
    differences = jury.compare_sounds(answers, panel)
    del answers  # Drawing the report can use their memory.
    add_differences(document := panel_document(panel), panel, differences)
    summary = asdict(panel) | {"differences": differences and asdict(differences)} if as_json else None
    terminal.show_document(document, report, summary)
