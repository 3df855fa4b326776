"""The README and the manual name only files, headings, commands, options and configuration keys that exist."""

import dataclasses
import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import click
import pytest

from lineament_daemon.config.recipes import RecipeConfig, RecipeTable
from lineament_daemon.config.settings import Config
from lineament_tools.cli import lineament

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
OF_OTHER_PROGRAMS = {"--print-width"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def blocks(page, language):
    return [text for kind, text in FENCED.findall(page.read_text("utf-8")) if kind == language]


def spans(page):
    return re.findall(r"`([^`]+)`", prose(page))


def links(page):
    return [target for target in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def subcommands(command):
    names = command.list_commands(None) if isinstance(command, click.Group) else []
    return {name: command.get_command(None, name) for name in names}


def options(command):
    return {"--help", *(name for param in command.params for name in (*param.opts, *param.secondary_opts))}


def options_below(command):
    return options(command).union(*map(options_below, subcommands(command).values()))


def calls(page):
    """The words after `lineament` in each command line of a page."""
    lines = [line for text in blocks(page, "sh") for line in text.replace("\\\n", " ").splitlines()]
    for line in lines + spans(page):
        if call := re.search(r"(?:^|uv run |bin/)lineament (.+)", line, re.DOTALL):
            yield shlex.split(call[1], comments=True)


def keys_of(kind, prefix=""):
    """The dotted keys of a configuration's record, with * for a name that the user chooses."""
    if kind == RecipeTable:
        fields = get_type_hints(RecipeConfig)
    elif get_origin(kind) is dict:
        fields = {"*": get_args(kind)[1]}
    elif dataclasses.is_dataclass(kind):
        fields = get_type_hints(kind)
    else:
        return {key for choice in get_args(kind) for key in keys_of(choice, prefix)}
    return {key for name, inner in fields.items() for key in (prefix + name, *keys_of(inner, f"{prefix}{name}."))}


def keys_in(table, prefix=""):
    for name, value in table.items():
        yield from keys_in(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_source_files_that_are_named_exist(page):
    named = [span for span in spans(page) if re.fullmatch(r"(core|daemon|tools|tests|\.ci)/[\w./]+", span)]
    assert [path for path in named if not (ROOT / path).exists()] == []


@each_page
def test_commands_exist_and_take_their_options(page):
    for words in calls(page):
        command, rest = lineament, list(words)
        while subcommands(command) and rest and rest[0].islower() and not rest[0].startswith("-"):
            assert rest[0] in subcommands(command), words
            command = subcommands(command)[rest.pop(0)]
        assert {word.partition("=")[0] for word in rest if OPTION.match(word)} <= options(command), words


@each_page
def test_options_in_the_text_exist(page):
    own = [span for span in spans(page) if not span.startswith(("uv ", "pip ", "python"))]
    assert set(OPTION.findall(" ".join(own))) - options_below(lineament) - OF_OTHER_PROGRAMS == set()


@each_page
def test_python_examples_import_what_exists(page):
    for text in blocks(page, "python"):
        compile(text, page.name, "exec")
        exec("\n".join(re.findall(r"^(?:from|import) lineament.*", text, re.MULTILINE)), {})


@each_page
def test_configuration_keys_exist(page):
    tables = set(get_type_hints(Config))
    named = [key for text in blocks(page, "toml") for key in keys_in(tomllib.loads(text))]
    named += [span for span in spans(page) if re.fullmatch(r"\w+(\.\w+)+", span) and not span.endswith(".py")]
    named += [f"defaults.{key}" for key in named if key.startswith(("search.", "job."))]
    known = re.compile("|".join(re.escape(key).replace(r"\*", ".+") for key in keys_of(Config)))
    assert [key for key in named if key.partition(".")[0] in tables and not known.fullmatch(key)] == []


def test_every_page_command_and_configuration_key_is_described():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links(ROOT / "README.md"))
    assert set(subcommands(lineament)) <= set(spans(ROOT / "docs/commands.md"))
    words = set(re.findall(r"\w+", " ".join(span for page in MANUAL for span in spans(page))))
    assert {key.rpartition(".")[2] for key in keys_of(Config)} - words == {"*"}
