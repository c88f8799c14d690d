"""Runs the examples on a page of the manual, in order, in the working folder."""

import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from layers_map.cli.main import main
from tests.docs.generate import DOCS

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.M | re.S)


def blocks(text):
    """Each example's language and text. An indented block holds commands, or their output."""
    return [
        (language or "sh", fenced or indented) for language, fenced, indented in BLOCK.findall(text)
    ]


def commands(text):
    return [
        shlex.split(line, comments=True)[1:]
        for line in re.findall(r"^ *(layers-map [a-z].*)", text.replace("\\\n", ""), re.M)
    ]


def run(page, stand_ins=None, names=None):
    """Run every command and Python block, and save each TOML block that opens with its file's name.

    `stand_ins` replaces text, such as a service's address with that of a server on loopback.
    Returns the Python examples' variables, with what the commands printed as `printed`.
    """
    text = (DOCS / page).read_text(encoding="utf-8")
    for written, standing_in in (stand_ins or {}).items():
        assert written in text, written
        text = text.replace(written, standing_in)
    names = {"printed": [], **(names or {})}
    found = blocks(text)
    assert found
    for language, block in found:
        if language == "python":
            exec(compile(block, page, "exec"), names)
        elif language == "toml" and (file := re.match(r"# (\S+\.toml)\n", block)):
            Path(file[1]).write_text(block, encoding="utf-8")
        for command in commands(block) if language == "sh" else ():
            result = CliRunner().invoke(main, command, catch_exceptions=False)
            assert result.exit_code == 0, (command, result.output)
            names["printed"].append(result.output)
    return names
