"""What `earful analyze` says below its table: what the metrics found, and the verdicts."""

from collections.abc import Iterable
from itertools import islice

from earful.batch.runs import Results
from earful.cli.results import file_names
from earful.cli.terminal import reader_may_leave, say
from earful.diagnosis.limits import FAIL
from earful.diagnosis.verdicts import JudgedResults
from earful.report.labels import counted, printable
from earful.report.ranking import verdicts
from earful.stream.rows import Row

#: The exit status if a recording that was measured misses a limit.
LIMIT_MISSED = 3
_MOST_LINES = 20


def show_findings(results: Results) -> None:
    """Name what a reader must not miss, such as a prominent tone, once for each recording and metric."""
    if results.settings.has_intervals:
        return  # The table has it for each interval.
    names = file_names(results)
    metrics = results.settings.running.values()
    found: dict[tuple[str, str], str] = {}
    for row in (row for row in results.rows() if row["start_s"] is not None):
        for metric in metrics:
            if sentence := metric.finding(row):
                found.setdefault((row["file"], metric.name), f"{_subject(row, names)}: {sentence}")
    _print_some(found.values(), len(found))


def show_verdicts(results: JudgedResults) -> bool:
    """Print the limits and each recording's verdict. Tell whether one that was measured has failed."""
    names = file_names(results)
    judged = verdicts(results.rows(), results.settings.has_intervals)
    failed = {file: verdict for file, verdict in judged.items() if verdict.outcome == FAIL}
    _print(f"Limits: {'; '.join(map(str, results.judge.bounds))}.")
    _print_some((f"FAIL {names[file]}: {'; '.join(verdict.missed)}" for file, verdict in failed.items()), len(failed))
    passed = len(judged) - len(failed)
    _print(f"{'FAIL' if failed else 'PASS'}: {passed:,} of {counted(len(judged), 'recording')} passed.")
    return any(row["verdict"] == FAIL and not row["error"] for row in results.rows())


def _subject(row: Row, names: dict[str, str]) -> str:
    flags = f" ({row['flags'].replace(';', ', ')})" if row["flags"] else ""
    return f"{names[row['file']]}, channel {row['channel']}{flags}"


def _print(line: str) -> None:
    with reader_may_leave():
        print(printable(line), flush=True)


def _print_some(lines: Iterable[str], count: int) -> None:
    for line in islice(lines, _MOST_LINES):
        _print(line)
    if count > _MOST_LINES:
        say(f"There are {count - _MOST_LINES:,} more such lines. The table that -o writes has them all.")
