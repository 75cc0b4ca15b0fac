"""Runs the commands and checks the IR that README.md and docs/*.md show.

A page's fenced blocks run in order, in one scratch folder where `build`, `examples`, `include` and `test`
are linked and Luminal's and LLVM's tools are on the PATH:

- ```console holds `$ command` lines, each followed by what it prints. Commands are bash and may
  go on after a trailing backslash. Output is stdout and stderr together, and all of it must be
  shown: `...` stands for any text within a line, or alone on a line for any lines. Indentation,
  runs of spaces and empty lines do not count. A command must succeed, unless its output as
  shown has `error` in it: then it must exit with status 1.
- A block of any language after the line `<!-- file: NAME -->` is written to the file NAME.
- Any other ```mlir block must parse and verify. Write fragments as ```text.
- Other blocks, ```sh among them, are not run.

A page with the line `<!-- test: full -->` is left to `make test-full`.
"""

import os
import re
import subprocess
import sys

import pytest

from tools import LLVM_TOOLS, OPT, ROOT, rules, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def matches(shown, printed):
    printed = lines(printed)
    reached = {0}  # how many printed lines the shown ones so far can stand for
    for line in lines(shown):
        if line == "...":
            reached = set(range(min(reached), len(printed) + 1))
        else:
            pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
            reached = {n + 1 for n in reached if n < len(printed) and pattern.fullmatch(printed[n])}
        if not reached:
            return False
    return len(printed) in reached


def run_console(block, folder):
    assert block.startswith("$ "), f"a console block starts with a command:\n{block}"
    for command, shown in COMMAND.findall(block):
        status = 1 if re.search(r"\berror\b", shown) else 0
        script = f"set -o pipefail; exec 2>&1; {command}"
        done = subprocess.run(
            ["bash", "-c", script], cwd=folder, capture_output=True, text=True, timeout=300, check=False
        )
        problem = f"$ {command}\nexits with {done.returncode} and prints:\n{done.stdout}\nThe page shows:\n{shown}"
        assert done.returncode == status, problem
        assert matches(shown, done.stdout), problem


def run_page(text, folder):
    for name in ("build", "examples", "include", "test"):
        (folder / name).symlink_to(ROOT / name)
    for file, language, block in BLOCK.findall(text):
        if file:
            (folder / file).write_text(block)
        elif language == "console":
            run_console(block, folder)
        elif language == "mlir":
            run(OPT, input=block)


def page_parameter(page):
    slow = "<!-- test: full -->" in page.read_text().splitlines()
    return pytest.param(page, id=page.name, marks=[pytest.mark.full] if slow else [])


@pytest.mark.parametrize("page", [page_parameter(page) for page in PAGES])
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(LLVM_TOOLS), prepend=os.pathsep)
    run_page(page.read_text(), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "text",
    [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ echo one; echo two\none\n```",
        "```console\n$ echo one; echo two\n...\ntwo\n...\none\n```",
        "```console\n$ echo one; echo two\non...wo\n```",
        "```console\n$ true\n$ false | cat\n```",
        "```console\n$ echo error\nerror\n```",
        "```console\necho one\n```",
        "```mlir\nfunc.func @broken(\n```",
    ],
)
def test_wrong_page_fails(text, tmp_path):
    with pytest.raises(AssertionError):
        run_page(text, tmp_path)


def test_right_page_passes(tmp_path):
    text = "<!-- file: a -->\n```\nx  y z\n2\n3\n```\n```console\n$ cp a \\\n  b\n$ cat b\nx ... z\n...\n3\n```"
    run_page(text, tmp_path)
    assert (tmp_path / "b").read_text() == "x  y z\n2\n3\n"


def test_references_are_current(tmp_path):
    run(sys.executable, ROOT / "utils/generate_references.py", tmp_path)
    generated = {path.name: path.read_text() for path in tmp_path.iterdir()}
    checked_in = {path.name: path.read_text() for path in (ROOT / "docs/reference").iterdir()}
    assert generated == checked_in, "run `make docs`"


def test_stated_size_is_current():
    stated = " ".join((ROOT / "docs/architecture.md").read_text().split())
    assert f"There are {len(rules())} [rules]" in stated
    layers = ("EGraph", "LoopNest", "Transforms")
    files = [f for top in ("lib", "include/Luminal") for layer in layers for f in (ROOT / top / layer).rglob("*.*")]
    count = sum(len(f.read_text().splitlines()) for f in files if f.suffix in (".h", ".cpp"))
    [about] = re.findall(r"about ([\d,]+) lines of C", stated)
    assert int(about.replace(",", "")) == pytest.approx(count, rel=0.1)
