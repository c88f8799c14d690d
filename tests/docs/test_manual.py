"""The manual is true: its examples run, its commands parse and its links lead somewhere."""

import re
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import click
import pytest

import layers_map
from layers_map.cli.main import COMMANDS, main
from layers_map.findings import Code
from tests.docs.generate import DOCS, PAGES, declared
from tests.docs.manual import blocks, commands, run

ALL = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def runs_on_the_demo(page):
    """The examples of a page that has a test of its own need a server, or another format."""
    found = blocks(page.read_text(encoding="utf-8"))
    has_examples = any(
        kind == "python" or (kind == "sh" and commands(text)) for kind, text in found
    )
    return has_examples and not Path(__file__).with_name(f"test_{page.stem}.py").exists()


@pytest.mark.parametrize("page", list(filter(runs_on_the_demo, ALL)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DOCS.parent / "schemas", "schemas")
    if page.stem != "tutorial":
        layers_map.write_example(tmp_path / "demo")
        layers_map.import_dataset("demo", "demo.layers")
    assert run(page)


@pytest.mark.parametrize("page", ALL, ids=lambda page: page.name)
def test_commands_settings_and_links(page):
    text = page.read_text(encoding="utf-8")
    assert text.startswith("# ")
    for name, *arguments in commands(text):
        if not any("[" in argument or argument == ">" for argument in arguments):
            main.get_command(click.Context(main), name).make_context(name, arguments)
    for language, block in blocks(text):
        if language == "toml":
            layers_map.Settings.load(tomllib.loads(block))
        elif language == "python":
            compile(block, page.name, "exec")
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_pages_are_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == PAGES[name](), "run tests.docs.generate"


def test_everything_public_is_in_the_manual():
    api, settings, readme = (
        (DOCS / n).read_text(encoding="utf-8") for n in ("api.md", "settings.md", "../README.md")
    )
    assert not [
        name
        for name in (*layers_map.__all__, *COMMANDS)
        if name not in api and name != "__version__"
    ]
    assert not [name for name in vars(layers_map.Bundle) if name[0] != "_" and name not in api]
    sections = (field.annotation for field in layers_map.Settings.model_fields.values())
    assert not [
        key
        for one in sections
        for key in getattr(one, "model_fields", ())
        if f"`{key}`" not in settings
    ]
    assert not [page.name for page in ALL[1:] if f"docs/{page.name}" not in readme]


def test_each_finding_code_has_one_meaning():
    counts = Counter(code.id for _, code in declared(Code, "codes"))
    assert [code for code, count in counts.items() if count > 1] == []
