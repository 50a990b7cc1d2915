import ast
import dataclasses
import doctest
import inspect
import re
import runpy
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sounds import random_sound

import earful
from earful.audio.signals import noise, tone
from earful.metrics.catalog import METRICS, settings_for
from earful.stream.rows import table_columns

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/earful"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(wav, page, capsys):
    wav("cab.wav", np.column_stack([random_sound(seed, 3, 65) for seed in (0, 7)]))
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), {})
    assert re.search(r"\d\.\d", capsys.readouterr().out)


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                anchors += re.findall(r'<a id="(.*?)">', target.read_text("utf-8"))
                assert anchor in anchors, (page.name, file, anchor)


@pytest.fixture(scope="module")
def write_docs():
    return runpy.run_path(str(ROOT / "scripts/write_docs.py"))


def test_the_pages_that_come_from_the_source_are_up_to_date(write_docs):
    stale = [path.name for path, text in write_docs["pages"]().items() if path.read_text("utf-8") != text]
    assert not stale, "Run: .venv/bin/python scripts/write_docs.py"


def test_every_metric_and_every_column_has_a_description():
    columns = table_columns(settings_for("all", every_rpm=100))
    assert [each.name for each in [*METRICS, *columns] if not each.description] == []


def test_every_attribute_in_the_reference_exists(write_docs):
    for things in write_docs["public_names"]().values():
        for kind in filter(dataclasses.is_dataclass, things.values()):
            entries = write_docs["described"](write_docs["docstring"](kind), "attribute")
            named = {name for entry in entries for name in entry.arg_name.split(", ")}
            assert named <= {*dir(kind), *(field.name for field in dataclasses.fields(kind))}, kind


def public_functions():
    packages = [earful, earful.ecma, earful.environment, earful.moore_glasberg, earful.surrogate]
    named = [getattr(package, name) for package in packages for name in package.__all__ if name != "__version__"]
    named += [getattr(earful.signals, name) for name in ("tone", "noise", "at_level")]
    named += [getattr(earful.plots, name) for name in ("ranking", "against_level", "against_time", "bark_map")]
    return [thing for thing in named if inspect.isfunction(thing)] + [earful.Analyzer]


@pytest.mark.parametrize("function", public_functions(), ids=lambda function: function.__qualname__)
def test_a_public_function_documents_each_parameter_and_has_an_example(function):
    text = inspect.getdoc(function)
    described = re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", text.partition("Parameters\n")[2], re.M)))
    assert [name for name in inspect.signature(function).parameters if name not in described] == []
    assert "\nExamples\n--------\n>>> " in text


@pytest.mark.parametrize(
    "path", [path for path in SOURCE.rglob("*.py") if ">>> " in path.read_text("utf-8")], ids=lambda path: path.stem
)
def test_the_examples_in_docstrings_give_what_they_show(path, wav):
    wav("cab.wav", np.column_stack([noise(60, 3, seed=ear) for ear in (0, 1)]))
    module = import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    names = {"earful": earful, "np": np, "Path": Path, "tone": tone, "noise": noise}
    outcome = doctest.testmod(module, extraglobs=names)
    assert outcome.attempted
    assert not outcome.failed


def test_every_kernel_says_what_it_computes():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if {"kernel", "inline"} & set(map(ast.unparse, getattr(node, "decorator_list", []))):
                assert ast.get_docstring(node), (path, node.name)


def test_imports_follow_the_architecture():
    order = re.findall(r"^\| `([a-z]+)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
    assert set(order) == {path.parent.name for path in SOURCE.glob("*/__init__.py")}
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__main__.py", SOURCE / "ecma.py", SOURCE / "moore_glasberg.py"}:
        package = path.relative_to(SOURCE).parts[0]
        allowed = order[: order.index(package) + 1] if package in order else []
        imported = re.findall(
            r"^ *(?:from earful\.|from earful import |import earful\.)(\w+)", path.read_text("utf-8"), re.M
        )
        assert set(imported) & set(order) <= set(allowed), path
