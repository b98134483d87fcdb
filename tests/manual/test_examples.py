"""Each page's examples run in their order, in one folder of generated files.

Commands run in this process. `celltide serve` starts, and gives its application to a test client in
place of a port; `curl` then asks that client.
"""

import argparse
import ast
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import typer
from fastapi.testclient import TestClient
from manual.example_files import write_example_files, write_model
from manual.pages import PAGES, ROOT, blocks, code_spans, every_page, name_of, words_of
from typer.testing import CliRunner

from celltide import read
from celltide.cli import app
from celltide.report import demo_network
from celltide.service import feed, server

CELLTIDE = typer.main.get_command(app)
DEMO = "celltide-demo"

# Such commands of celltide are still parsed, and such Python still does its imports.
NOT_RUN = {
    r"celltide federation ": "FLARE runs only in network namespaces, in tests/flare",
    r"postgresql://": "needs the reader's own server",
    r"celltide reproduce |celltide uplink plan |plan_uplink\(": "long research runs",
    r"^(\w+=\S+ )*python (benchmarks|scripts)/": "needs real traffic, or trains for minutes",
    r"^python examples/": "never ends; tests/service runs its client",
    r"^(pip|make|scp) ": "installs, or needs another host",
}
FILE_TOOLS = ("cp", "echo", "mkdir")
DATA_LANGUAGES = ("", "text", "csv", "json", "sql")


def is_run(example):
    return not any(re.search(pattern, example) for pattern in NOT_RUN)


def celltide(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def command_named(words):
    """The command that `words` begin with, and the words that are left for it."""
    command, words = CELLTIDE, list(words)
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    return command, words


def parse(arguments):
    """Fail if the command, an option or the type of a value is wrong, but run nothing."""
    command, words = command_named(arguments)
    assert not hasattr(command, "commands"), f"no such command: {arguments}"
    command.make_context(command.name, words)


def flags_of(command):
    """Those of a group include its commands'."""
    flags = {"--help"}
    for parameter in command.params:
        flags.update(parameter.opts, parameter.secondary_opts)
    for subcommand in getattr(command, "commands", {}).values():
        flags |= flags_of(subcommand)
    return flags


class Session:
    """A reader who types one page's examples."""

    def __init__(self, page, demo):
        self.page, self.demo = page, demo
        self.folder = Path.cwd()  # which also stands for /data
        self.variables = {}
        self.client = None

    def serve(self, application, listener):
        self.client = TestClient(application)

    def python(self, block):
        tree = ast.parse(block.text)
        ast.increment_lineno(tree, block.line)  # so that a traceback shows the page's line
        if not is_run(block.text):
            tree.body = [node for node in tree.body if type(node) in (ast.Import, ast.ImportFrom)]
        exec(compile(tree, self.page, "exec"), self.variables)

    def shell(self, command):
        print("$", command)
        program, *words = words_of(command)
        arguments = [re.sub(r"^/data\b", str(self.folder), word) for word in words]
        program = Path(program).name
        if not is_run(command):
            if program == "celltide":
                parse(arguments)
        elif [program, *arguments] == ["celltide", "demo"]:
            shutil.copytree(self.demo, DEMO)
        elif program == "celltide":
            celltide(*arguments)
        elif program == "cd":
            os.chdir(*arguments)
        elif program == "curl":
            self.curl(arguments)
        else:
            assert program in FILE_TOOLS, f"say in NOT_RUN why this is not run: {command}"
            subprocess.run(command, shell=True, check=True)

    def curl(self, arguments):
        parser = argparse.ArgumentParser()
        parser.add_argument("url")
        parser.add_argument("-H", dest="headers", action="append", default=[])
        parser.add_argument("-d", dest="body")
        asked = parser.parse_args(arguments)
        headers = dict(header.split(": ", 1) for header in asked.headers)
        method = "POST" if asked.body else "GET"
        answer = self.client.request(method, asked.url, headers=headers, content=asked.body)
        assert answer.status_code == 200, answer.text


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_example_files(folder)
    return folder


@pytest.fixture(scope="module")
def model(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    write_model(files / "traffic.csv", folder)
    return folder


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's folder, made once, and of a smaller network."""
    folder = tmp_path_factory.mktemp("demo") / DEMO
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(demo_network, "CELLS", 6)
        patch.setattr(demo_network, "SITE_CELLS", 2)  # which still makes three regions
        patch.setattr(demo_network, "FAULTS", [(1, 19, 24, 0.0)])
        patch.setattr("celltide.report.demo.TRAINED_DAYS", 12)
        patch.setattr("celltide.report.demo.BACKTESTED_DAYS", 2)
        celltide("demo", "--out", str(folder))
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_examples_run(page, files, model, demo, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    commands = [command for block in blocks(page) for command in block.commands()]
    if not any(is_run(command) and "celltide train" in command for command in commands):
        shutil.copytree(model, tmp_path / "model")
    monkeypatch.chdir(tmp_path)

    session = Session(page, demo)
    monkeypatch.setattr(server, "_listener", lambda serving: socket.socket())
    monkeypatch.setattr(server, "_answer_requests", session.serve)
    monkeypatch.setattr(feed, "SETTLE_SECONDS", 0)
    for block in blocks(page):
        if block.language == "python":
            session.python(block)
        elif block.language not in DATA_LANGUAGES:
            assert block.commands(), f"line {block.line} has no command that this test knows"
            for command in block.commands():
                session.shell(command)


def test_the_demos_traffic_leaves_no_doubt_about_its_zone(demo):
    """Or else a forecast of it would be refused in the weeks in which some zone's clocks change."""
    assert not read(demo / "generated-traffic.csv").notes.zone_is_guessed


@every_page
def test_options_in_the_text_exist(page):
    """A span that names its command may use only that command's options."""
    scripts = [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("scripts/*.py")]
    of_scripts = set(re.findall(r"--[\w-]+", "".join(map(Path.read_text, scripts))))
    of_anything = flags_of(CELLTIDE) | of_scripts
    unknown = []
    for span in code_spans(page):
        known = of_anything
        if span.startswith("celltide "):
            command, _ = command_named(span.split()[1:])
            known = flags_of(command)
        flags = re.findall(r"(?<!\S)--[a-z][\w-]*", span)
        unknown += [span for flag in flags if flag not in known]
    assert unknown == []


@pytest.mark.parametrize(
    "wrong",
    ["federation sever kit", "federation update admin --evry 1d", "federation provision --days x"],
)
def test_parsing_finds_a_wrong_command(wrong):
    with pytest.raises(Exception, match=r"(?i)no such (command|option)|valid integer"):
        parse(wrong.split())
