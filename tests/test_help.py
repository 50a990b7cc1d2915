"""What the command tells a new user: its help, and its answers to common slips."""

import re
import shlex

import pytest
import typer

from earful.audio.signals import tone
from earful.cli import app
from earful.cli.help import JOBS, OWN_HEADINGS, SHARED_HEADINGS

EARFUL = typer.main.get_command(app)
#: Each command, by the words that call it.
COMMANDS = {
    (name, *filter(None, [inner_name])): inner
    for name, command in EARFUL.commands.items()
    for inner_name, inner in getattr(command, "commands", {"": command}).items()
}


def option_names(command):
    return {name for each in command.params if each.param_type_name == "option" for name in each.opts}


def test_help_lists_every_command_under_a_job(call):
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", call("--help").stdout, re.MULTILINE))
    del sections["Options"]
    listed = {job: " ".join(re.findall(r"^  (\w+)", lines, re.MULTILINE)) for job, lines in sections.items()}
    assert listed == JOBS
    assert sorted(" ".join(listed.values()).split()) == sorted(EARFUL.commands)


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_commands_help_lists_each_option_once_and_its_examples_parse(call, words):
    command, text = COMMANDS[words], call(*words, "--help").stdout
    _, sections = re.split(r"\n\n(?=\S)", text, maxsplit=1)
    listed = ", ".join(re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", sections, re.MULTILINE)).split(", ")
    assert sorted(listed) == sorted({*option_names(command), "-h", "--help"})
    assert not re.search("[{}]", text.splitlines()[0])
    for example in re.findall(rf"^    earful {' '.join(words)} ([^>\n]*)", text, re.MULTILINE):
        command.make_context(words[-1], shlex.split(example))


def test_the_headings_name_only_options_that_exist():
    by_name = {words[-1]: option_names(command) for words, command in COMMANDS.items()}
    for name, headings in OWN_HEADINGS.items():
        assert set(" ".join(headings.values()).split()) <= by_name[name], name
    assert set(" ".join(SHARED_HEADINGS.values()).split()) <= set().union(*by_name.values())


def test_metrics_explains_the_columns_of_a_metric_that_is_named(call):
    text = call("metrics", "loudness").stdout
    assert "loudness_n5_sone: N5: the loudness that is exceeded for 5 % of the time" in text
    assert "roughness" not in text


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("a.wav", "a command must come first, as in: earful analyze a.wav"),
        ("analyze a.wav --pa-per-unit 2,83", "a decimal point, and without a comma or a unit. For several numbers"),
        ("analyze a.wav --calibrator a.wav --calibrator-db 94dB", "without a comma or a unit."),
        ("filter a.wav --pa-per-unit 1 --tone 1250Hz -20dB -o b.wav", "HZ DB, without commas or units"),
        ("analyze a.wav --pa-per-unit 1 --metrics LAeq", "ask for the metric levels"),
        ("rate a.wav panel.model", "Name the model first"),
        ("jury serve .", "earful jury new ."),
    ],
)
def test_a_common_slip_is_told_what_to_type(call, wav, slip, advice):
    wav("a.wav", tone(1000, 60))
    assert advice in call(*slip.split(), status=2).stderr
