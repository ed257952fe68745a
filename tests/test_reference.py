"""The first cells of the reference pages' tables name all that the code has, and nothing that it lacks."""

import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import pytest
import typer
from pydantic import BaseModel

import cyscan
from cyscan.catalogs.documents import read_document, validate
from cyscan.cli import app
from cyscan.scan.entries import entry_columns
from cyscan.scan.job import Job
from cyscan.scan.plan import CORE_COLUMNS, FIRST_COLUMNS
from cyscan.scan.stages import built_in_stages, ordered_stages

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
OBJECTS = {
    "CalabiYau": "geometry.calabi_yau",
    "Points": "sampling.points",
    "Estimate": "sampling.points",
    "Metric": "metrics.metric",
    "Spectrum": "observables.laplacian",
    "Connection": "observables.hym",
    "Quotient": "quotients.search",
    "Study": "analysis.study",
}


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


def sections(page):
    """Each heading, with the first cells of the rows below it."""
    parts = re.split(r"^#+ (.*)\n", (DOCS / page).read_text(), flags=re.MULTILINE)
    cells = (" ".join(re.findall(r"^\| (`.*?) \|", part, re.MULTILINE)) for part in parts[2::2])
    return dict(zip(parts[1::2], cells))


def columns_in(cells):
    return {*quoted(cells), *(f"{name}_err" for name in re.findall(r"`(\w+)` ±", cells))}


@pytest.mark.parametrize("name", built_in_stages())
def test_a_stages_columns(name):
    stage, found = built_in_stages()[name], sections("columns.md")
    listed = columns_in(" ".join(cells for heading, cells in found.items() if name in quoted(heading)))
    assert listed == set(stage.columns).union(*stage.tables.values())


def test_the_columns_of_every_row():
    jobs = [
        {"geometries": {"kreuzer_skarke": {"h11": 1}}},
        {"geometries": {"cicy": {"representations": {"depth": 1}}}},
        {"geometries": {"list": "dwork-quintic"}, "complex_structure": {"parameter": "psi", "values": [0]}},
    ]
    labels = [entry_columns(Job.model_validate(job)) for job in jobs]
    assert columns_in(sections("columns.md")["Every row"]) == {"traceback"}.union(FIRST_COLUMNS, CORE_COLUMNS, *labels)


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in typing.get_args(annotation):
        yield from keys_of(argument)


def words_in(text):
    return set(re.findall(r"\w+", " ".join(quoted(text))))


def test_the_keys_of_a_job():
    assert set(keys_of(Job)) - words_in((DOCS / "jobs.md").read_text()) == set()
    assert set(quoted(sections("jobs.md")["Stages"])) == set(built_in_stages())


@pytest.mark.parametrize("name", built_in_stages())
def test_a_stages_options_are_in_its_row_or_on_the_pages_that_this_links(name):
    rows = (DOCS / "jobs.md").read_text().partition("## Stages\n")[2].splitlines()
    row = next(row for row in rows if row.startswith("| `") and name in quoted(row.split("|")[1]))
    text = row + "".join((DOCS / page).read_text() for page in re.findall(r"\((\w+\.md)", row))
    internal = {"automatic"}
    assert set(built_in_stages()[name].options.model_fields) - words_in(text) - internal == set()


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_example_jobs_are_valid(path):
    job = validate(Job, read_document(path))
    assert job.stages.keys() <= ordered_stages(job.stages, path.parent).keys()


def commands(command, *path):
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *path, name)
    if not hasattr(command, "commands") and not command.hidden:
        names = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        yield " ".join(path), {name for name in names if name.startswith("-")} - {"--json"}


def test_the_commands_and_their_options():
    actual, listed = dict(commands(typer.main.get_command(app))), {}
    for heading, cells in sections("commands.md").items():
        options = {text.split()[0] for text in quoted(cells)}
        assert options.difference(*(actual[name] for name in quoted(heading))) == set(), heading
        listed |= {name: listed.get(name, set()) | (options & actual[name]) for name in quoted(heading)}
    assert listed == actual


def checked_names(owner, cells):
    """Each call's arguments must be real ones, or be taken by `**options`."""
    calls = dict(text.rstrip(")").partition("(")[::2] for text in quoted(cells))
    for name, arguments in calls.items():
        if arguments:
            assert set(re.findall(r"\w+", arguments)) <= inspect.signature(getattr(owner, name)).parameters.keys(), name
    return set(calls)


def test_the_python_names():
    found = sections("python.md")
    functions = " ".join(cells for heading, cells in found.items() if heading not in OBJECTS)
    assert checked_names(cyscan, functions) == set(cyscan.__all__)
    for name, module in OBJECTS.items():
        kind = getattr(import_module(f"cyscan.{module}"), name)
        public = {part for part in (*dir(kind), *kind.__annotations__) if not part.startswith("_")}
        listed = checked_names(kind, found[name])
        assert listed <= public | set(re.findall(r"self\.(\w+)", inspect.getsource(kind))), name
        assert name != "Study" or public <= listed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md"), ROOT / "cluster" / "README.md"]:
        text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
