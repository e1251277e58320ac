"""Remakes report.png from a results folder's page: python docs/picture.py RESULTS_FOLDER [SUITE]

Needs chromium on PATH. The picture shows one suite's answer, leaderboard and spectra.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

KEEP_ONE_SUITE = """suite => {
  const about = (element, selector) => element.querySelector(selector)?.textContent.includes(`uite ${suite} on`);
  const first = (selector, heading) => [...document.querySelectorAll(selector)].find(x => !suite || about(x, heading));
  const row = Object.assign(document.createElement("div"), { className: "blocks" });
  row.append(first("#leaderboard .wide", "h3"), first("#leaderboard .narrow", "h3"), first("#spectra .viewer", "h3"));
  document.querySelector("main").replaceChildren(first(".answer", ".kicker"), row);
}"""
LAYOUT = "main { padding: 8px 24px 16px } .answer { margin-bottom: 18px } .caption { display: none }"
ALL_DRAWN = "() => [...document.querySelectorAll('.plot')].every(plot => plot.querySelector('svg'))"


def main(folder: str, suite: str = "") -> None:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1148, "height": 2000}, device_scale_factor=1.5)
        page.goto(Path(folder, "report.html").resolve().as_uri())
        page.evaluate(KEEP_ONE_SUITE, suite)
        page.add_style_tag(content=LAYOUT)
        page.wait_for_function(ALL_DRAWN)
        picture = Image.open(io.BytesIO(page.locator("main").screenshot())).convert("RGB")
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    picture.save(Path(__file__).with_name("report.png"), optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
