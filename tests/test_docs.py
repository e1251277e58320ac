"""The manual's examples, run as written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import rnbench

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:[Ss]ave (?:this|it) as `([^`]+)`:\n\n)?```(\w*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "your-data.md",
        "running.md",
        "prior-benchmark.md",
        "results.md",
        "deciding.md",
        "adding-a-model.md",
        "campaigns.md",
        "paths.md",
        "planning.md",
        "real-parts.md",
        "priors.md",
    ],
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


def test_the_readme_leads_from_measurements_to_a_decision(cli):
    """Its study is cut short, as the whole one takes minutes."""
    cli("simulate", "--preset", "paths", "--builds", 6, "--exports", "campaign")
    (commands,) = [text for *_, text in BLOCK.findall((ROOT / "README.md").read_text()) if "rnbench inspect" in text]
    for _, *arguments in (shlex.split(line, comments=True) for line in commands.splitlines()):
        shorter = ["--epochs", 1, "--splits", 1, "--in-process"] if arguments[0] == "run" else []
        result = cli(*arguments, *shorter)
        assert result.exit_code == 0, result.output
    assert "Most likely to be quietest" in result.output and "Transfer paths" in Path("review.html").read_text()


@pytest.mark.parametrize(("study", "suite"), [("reference", "all"), ("tuned", "tuned")])
def test_the_findings_give_the_stored_figures(study, suite):
    findings, board = (
        (ROOT / "docs" / "findings.md").read_text(),
        rnbench.Results(ROOT / "results" / study).leaderboard(),
    )
    board = board.query("suite.str.endswith('-centred') or variant == 'searched'")
    assert len(board) and f"rnbench run {suite}" in findings
    for row in board.itertuples():
        assert re.search(rf"^\| `{row.model}` .* {row.rmse:.2f} ", findings, re.MULTILINE), row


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
