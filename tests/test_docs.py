"""The manual's examples, run as written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:[Ss]ave (?:this|it) as `([^`]+)`:\n\n)?```(\w*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", ["your-data.md", "running.md", "results.md", "deciding.md", "adding-a-model.md", "campaigns.md", "paths.md"]
)
def test_examples(page, cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    ran, variables = 0, {"__name__": "__main__"}
    for file, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, variables)
            ran += 1
        elif language == "sh":
            for command in text.splitlines():
                program, *arguments = shlex.split(command, comments=True)
                if program == "rnbench":
                    result = cli(*arguments)
                    assert result.exit_code == 0, result.output
                    ran += 1
                else:
                    subprocess.run([program, *arguments], check=True)
    assert ran


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
