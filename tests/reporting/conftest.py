"""Fixtures for the tests of reports: small studies to report on, and a browser in which to open their pages.

A study is one run of a benchmark, with its results folder.
"""

import shutil

import numpy as np
import pytest
import yaml

import rnbench
from tests import studies

# A name that would break, or run code in, HTML, JavaScript, LaTeX or a template if it were not escaped.
HOSTILE = '</script><img src="http://127.0.0.1:9/x" onerror="alert(1)"> $\\frac{$ {{7*7}} \\"+alert(1)+" <!-- 前悬衬套'
# How long the browser waits for an element. It is generous, because the tests may share a busy machine.
BROWSER_TIMEOUT_MILLISECONDS = 20_000


@pytest.fixture(scope="session")
def hostile_name():
    return HOSTILE


def with_hostile_names(dataset):
    """Copy the 20 runs of the fixture `small`, with a hostile name wherever a user can give a name."""
    channels = [
        rnbench.Channel(f"={HOSTILE}", "stiffness", "dB re 1 N/m", HOSTILE),  # A spreadsheet reads "=" as a formula.
        rnbench.Channel("front knuckle z", "acceleration", HOSTILE),
        "\x1b[31m_plain",  # This starts with a terminal's colour code.
    ]
    return rnbench.Dataset(
        dataset.X,
        dataset.y,
        dataset.freq,
        np.char.add(dataset.group, HOSTILE),
        channels=channels,
        name=HOSTILE,
        sample=[f"{row} {HOSTILE}" for row in range(20)],
        target=rnbench.Channel(HOSTILE, HOSTILE, "dB"),
        conditions={HOSTILE: [HOSTILE, "smooth"] * 10},
        findings=[HOSTILE],
    )


@pytest.fixture(scope="session")
def full(tmp_path_factory, small):
    """The results of a study that fills every section of the report, with hostile names throughout."""
    models = [
        "mean",
        "ridge",
        "einn",
        "afw-cnn",
        {"model": "ridge", "variant": "__proto__"},  # This name is special as a key in JavaScript.
        {"model": "afw-cnn", "variant": "searched", "search": {"trials": 2, "lr": {"log": [1e-3, 1e-1]}}},
        {"model": "einn", "variant": HOSTILE, "settings": {"augmentation": "none"}},
        # The learning rate 1e30 makes some points of the grid diverge.
        {"model": "cnn", "grid": {"lr": [0.001, 1e30], "filters": [2, 4]}, "settings": {"optimizer": "sgd"}},
    ]
    return studies.run(
        tmp_path_factory.mktemp("full"),
        with_hostile_names(small),
        models=models,
        note=HOSTILE,
        protocols={"grouped": 5, "paper": 1},
        inner_splits=2,
        learning_curve=["mean", "ridge"],
    )


@pytest.fixture(scope="session")
def car():
    """A dataset of twelve builds in four families, with two runs of each build and spectral lines 2 Hz apart.

    The run B7-2 has a tone at 100 Hz that its inputs do not explain.
    """
    rng = np.random.default_rng(0)
    freq = np.arange(20.0, 142.0, 2.0)
    build_of_run = np.arange(1, 13).repeat(2)
    run_names = [f"B{build}-{1 + row % 2}" for row, build in enumerate(build_of_run)]

    build_inputs = rng.normal(size=(12, 3, len(freq)))  # [builds, channels, lines]
    inputs = build_inputs.repeat(2, axis=0) + 0.2 * rng.normal(size=(24, 3, len(freq)))
    boom_db = 12 * np.exp(-(((freq - 48) / 6) ** 2))
    noise_db = 0.1 * rng.normal(size=(24, len(freq)))
    levels_db = 55 + boom_db + 2 * inputs[:, 0] - inputs[:, 1] + noise_db
    levels_db[run_names.index("B7-2"), freq == 100] += 19.5

    return rnbench.Dataset(
        inputs,
        levels_db,
        freq,
        np.char.add("B", build_of_run.astype(str)),
        target=rnbench.Channel("ear", "pressure", "dB re 20 µPa"),
        name="car",
        simulated=True,
        sample=run_names,
        family=(build_of_run - 1) // 3,
    )


@pytest.fixture(scope="session")
def reference(tmp_path_factory, car):
    """The results of a study with the structure of the project's reference study.

    Its suite `main` has the model `auto`. Its suite `side` has more splits and protocols for the other models.
    """
    folder = tmp_path_factory.mktemp("reference")
    shared_models = ["mean", "ridge", "lstm", "afw-lstm"]
    suites = {
        "main": studies.TINY | {"models": ["auto", *shared_models], "note": "Two epochs train no network."},
        "side": studies.TINY | {"models": shared_models, "protocols": {"grouped": 10, "family": 4, "paper": 1}},
        "both": {"include": ["main.yaml", "side.yaml"]},
    }
    for name, fields in suites.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(fields))
    return rnbench.run(folder / "both.yaml", data=car, out=folder / "out", resources=studies.HERE, progress=False)


@pytest.fixture
def visit(browser):
    """A function that opens an HTML file in the browser, and returns Playwright's page.

    The test fails if a page logs a message, raises an error, opens a dialog or requests anything but its own file.
    """
    pages = []
    unexpected_events = []

    def open_page(path, **device_options):
        def record_other_request(request):
            if request.url != path.as_uri():
                unexpected_events.append(request.url)

        page = browser.new_page(**device_options)
        pages.append(page)
        page.set_default_timeout(BROWSER_TIMEOUT_MILLISECONDS)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: unexpected_events.append(str(message)))
        page.on("request", record_other_request)
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert unexpected_events == []


@pytest.fixture(scope="module")
def browser():
    """A headless Chromium. Tests that use it are skipped if Chromium or Playwright is not installed."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    # No host name resolves, so the browser's background services cannot reach anything.
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)
