import shutil

import numpy as np
import pytest
import yaml

import rnbench
from tests import studies

HOSTILE = '</script><img src="http://127.0.0.1:9/x" onerror="alert(1)"> $\\frac{$ {{7*7}} \\"+alert(1)+" <!-- 前悬衬套'


@pytest.fixture(scope="session")
def hostile_name():
    return HOSTILE


@pytest.fixture(scope="session")
def full(tmp_path_factory, small):
    """A study that fills every section, with a hostile name wherever a user gives one."""
    channels = [
        rnbench.Channel(f"={HOSTILE}", "stiffness", "dB re 1 N/m", HOSTILE),
        rnbench.Channel("front knuckle z", "acceleration", HOSTILE),
        "\x1b[31m_plain",
    ]
    names = {"sample": [f"{row} {HOSTILE}" for row in range(20)], "target": rnbench.Channel(HOSTILE, HOSTILE, "dB")}
    names |= {"conditions": {HOSTILE: [HOSTILE, "smooth"] * 10}, "findings": [HOSTILE]}
    group = np.char.add(small.group, HOSTILE)
    data = rnbench.Dataset(small.X, small.y, small.freq, group, channels=channels, name=HOSTILE, **names)
    models = [
        *("mean", "ridge", "einn", "afw-cnn"),
        {"model": "ridge", "variant": "__proto__"},
        {"model": "afw-cnn", "variant": "searched", "search": {"trials": 2, "lr": {"log": [1e-3, 1e-1]}}},
        {"model": "einn", "variant": HOSTILE, "settings": {"augmentation": "none"}},
        {"model": "cnn", "grid": {"lr": [0.001, 1e30], "filters": [2, 4]}, "settings": {"optimizer": "sgd"}},
    ]
    fields = {"protocols": {"grouped": 5, "paper": 1}, "inner_splits": 2, "learning_curve": ["mean", "ridge"]}
    return studies.run(tmp_path_factory.mktemp("full"), data, models=models, note=HOSTILE, **fields)


@pytest.fixture(scope="session")
def car():
    """Twelve builds of two runs in 2 Hz lines. The run B7-2 has a tone at 100 Hz that its inputs do not explain."""
    rng, freq = np.random.default_rng(0), np.arange(20.0, 142.0, 2.0)
    X = rng.normal(size=(12, 3, len(freq))).repeat(2, axis=0) + 0.2 * rng.normal(size=(24, 3, len(freq)))
    y = 55 + 12 * np.exp(-(((freq - 48) / 6) ** 2)) + 2 * X[:, 0] - X[:, 1] + 0.1 * rng.normal(size=(24, len(freq)))
    y[13, freq == 100] += 19.5
    builds = np.arange(1, 13).repeat(2)
    names = {"sample": [f"B{build}-{1 + row % 2}" for row, build in enumerate(builds)], "family": (builds - 1) // 3}
    group, target = np.char.add("B", builds.astype(str)), rnbench.Channel("ear", "pressure", "dB re 20 µPa")
    return rnbench.Dataset(X, y, freq, group, target=target, name="car", simulated=True, **names)


@pytest.fixture(scope="session")
def reference(tmp_path_factory, car):
    """Like the reference study: one suite with `auto`, and a side study with more splits of some of its models."""
    folder, shared = tmp_path_factory.mktemp("reference"), ["mean", "ridge", "lstm", "afw-lstm"]
    suites = {
        "main": studies.TINY | {"models": ["auto", *shared], "note": "Two epochs train no network."},
        "side": studies.TINY | {"models": shared, "protocols": {"grouped": 10, "family": 4, "paper": 1}},
        "both": {"include": ["main.yaml", "side.yaml"]},
    }
    for name, fields in suites.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(fields))
    return rnbench.run(folder / "both.yaml", data=car, out=folder / "out", resources=studies.HERE, progress=False)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any console message, script error or request."""
    pages, events = [], []

    def visit(path, **device):
        pages.append(page := browser.new_page(**device))
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: events.append(str(message)))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert events == []


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    # No name resolves, so the browser's own services reach nobody.
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)
