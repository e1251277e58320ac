"""Remake docs/report.png, a screenshot of one suite's answer, leaderboard and spectra in a study's report.

    python docs/picture.py RESULTS_FOLDER [SUITE]

The folder must already hold report.html, and chromium must be on PATH. Without SUITE, the first suite is shown.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

# JavaScript that replaces the page's content with one suite's blocks. It looks for "Suite NAME on" or "suite NAME on".
KEEP_ONE_SUITE = """suite => {
  const namesSuite = (block, heading) => block.querySelector(heading)?.textContent.includes(`uite ${suite} on`);
  const findBlock = (selector, heading) =>
    [...document.querySelectorAll(selector)].find(block => !suite || namesSuite(block, heading));
  const row = document.createElement("div");
  row.className = "blocks";
  row.append(
    findBlock("#leaderboard .wide", "h3"),
    findBlock("#leaderboard .narrow", "h3"),
    findBlock("#spectra .viewer", "h3"),
  );
  document.querySelector("main").replaceChildren(findBlock(".answer", ".kicker"), row);
}"""
ALL_PLOTS_DRAWN = "() => [...document.querySelectorAll('.plot')].every(plot => plot.querySelector('svg'))"
COMPACT_CSS = "main { padding: 8px 24px 16px } .answer { margin-bottom: 18px } .caption { display: none }"
BROWSER_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]  # the page gets no network
PALETTE_COLOURS = 256  # the most that a PNG palette holds; a palette keeps the file small


def main(folder: str, suite: str = "") -> None:
    """Take the screenshot, and save it beside this file."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1148, "height": 2000}, device_scale_factor=1.5)
        page.goto(Path(folder, "report.html").resolve().as_uri())
        page.evaluate(KEEP_ONE_SUITE, suite)
        page.add_style_tag(content=COMPACT_CSS)
        page.wait_for_function(ALL_PLOTS_DRAWN)
        screenshot = page.locator("main").screenshot()
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture = picture.quantize(PALETTE_COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    picture.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
