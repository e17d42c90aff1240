"""JupyterLab in Chromium, used as a person would use it. DOPPLERNB_SCREENSHOTS=FOLDER saves what it showed."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import PATIENCE, eventually, write_notebook
from playwright.sync_api import expect

# Nothing is to be fetched from outside, and every cell stays in the page.
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
CELLS = {
    "run": 'total := 0\nfor i := range 10 {\n\ttotal += i\n}\nfmt.Println("sum:", total)',
    "complete": "",
    "loop": 'fmt.Println("spinning")\nfor {\n}',
    "picture": 'p := plot.New()\np.Title.Text = fmt.Sprint("total is still ", total)\n'
    "p.Add(plotter.NewFunction(math.Sin))\np.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, 7, -1, 1\np",
    "input": 'var name string\nfmt.Print("Name? ")\nfmt.Scan(&name)\n"hello " + name',
    "error": "total = total + nosuch",
}


@contextmanager
def running_lab(folder, *flags):
    """Yields the address of a notebook in a new JupyterLab."""
    for plugin, values in SETTINGS.items():
        settings = folder / "settings" / f"{plugin}.jupyterlab-settings"
        settings.parent.mkdir(parents=True)
        settings.write_text(json.dumps(values))
    (folder / "work").mkdir()
    write_notebook(folder / "work" / "try.ipynb", *CELLS.values())
    environment = os.environ | {
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
    }
    options = "--no-browser --allow-root --ip=127.0.0.1 --port=0 --LabApp.extension_manager=readonly"
    command = [sys.executable, "-m", "jupyterlab", *options.split(), *flags]
    with subprocess.Popen(command, cwd=folder / "work", env=environment) as process:
        try:
            # The server writes this page after the file that holds its address.
            eventually(lambda: list(folder.glob("runtime/*-open.html")) or process.poll() is not None, "JupyterLab")
            (described,) = folder.glob("runtime/jpserver-*.json")
            info = json.loads(described.read_text())
            yield f"{info['url']}lab/tree/try.ipynb?token={info['token']}"
        finally:
            process.terminate()


@pytest.mark.parametrize("transport", ["gateway", "zeromq"])
def test_run_complete_stop_and_show_a_picture(browser, server, tmp_path, monkeypatch, transport):
    monkeypatch.setenv("JUPYTER_GATEWAY_AUTH_TOKEN", server.token)
    with running_lab(tmp_path, *([f"--gateway-url={server.url}"] if transport == "gateway" else [])) as url:
        page = browser.new_page(viewport={"width": 1200, "height": 1400})
        page.set_default_timeout(PATIENCE * 1000)

        def screenshot(name):
            if folder := os.environ.get("DOPPLERNB_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{transport}-{name}.png"))

        try:
            page.goto(url)
            use_notebook(page, screenshot)
            flood_and_reload(page, screenshot, tmp_path / "reloaded")
            find_logo(page)
            assert len(server.request("GET", "/api/kernels").json()) == (transport == "gateway")
        finally:
            screenshot("end")
            page.close()


def use_notebook(page, screenshot):
    cells = {name: page.locator(".jp-Notebook .jp-Cell").nth(index) for index, name in enumerate(CELLS)}

    def run(name):
        cells[name].locator(".cm-content").click()
        page.keyboard.press("Control+Enter")
        return cells[name].locator(".jp-OutputArea")

    expect(page.get_by_text("Go (dopplernb) | Idle")).to_be_visible()
    expect(run("run")).to_contain_text("sum: 45")
    # Highlighting wraps each token in an element of its own.
    expect(cells["run"].locator(".cm-line span", has_text=re.compile("^range$"))).to_be_visible()

    editor = cells["complete"].locator(".cm-content")
    editor.click()
    page.keyboard.type("strings.ToU")
    page.keyboard.press("Tab")
    expect(page.locator(".jp-Completer")).to_contain_text("ToUpperSpecial")
    screenshot("complete")
    page.keyboard.press("Enter")
    expect(editor).to_have_text("strings.ToUpper")
    page.keyboard.press("Shift+Tab")
    expect(page.locator(".jp-Tooltip")).to_contain_text("upper case")
    screenshot("help")
    page.keyboard.press("Escape")

    loop = run("loop")
    expect(loop).to_contain_text("spinning")
    stop = page.locator('.jp-NotebookPanel-toolbar [data-command="notebook:interrupt-kernel"]')
    stop.click()
    expect(loop).to_contain_text("interrupted")

    expect(run("picture").locator("img")).to_have_js_property("naturalWidth", 1152)

    asking = run("input")
    asking.locator(".jp-Stdin-input").fill("Ada")
    page.keyboard.press("Enter")
    expect(asking).to_contain_text("hello Ada")

    error = run("error")
    expect(error).to_contain_text("cell 5, line 1: undefined: nosuch")
    screenshot("outputs")

    page.locator('.jp-NotebookPanel-toolbar [data-command="notebook:restart-run-all"]').click()
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(loop).to_have_text("spinning")
    expect(cells["run"].locator(".jp-InputPrompt")).to_have_text("[1]:")
    stop.click()
    expect(cells["error"].locator(".jp-InputPrompt")).to_have_text("[ ]:")
    expect(error).to_be_empty()


def flood_and_reload(page, screenshot, signal):
    cell = page.locator(".jp-Notebook .jp-Cell").first
    editor, output = cell.locator(".cm-content"), cell.locator(".jp-OutputArea")

    def enter(code, key="Control+Enter"):
        editor.click()
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(code)
        page.keyboard.press(key)

    enter(f'os.ReadDir("{signal.parent}/WO', "Tab")
    expect(page.locator(".jp-Completer")).to_contain_text("work/")
    page.keyboard.press("Enter")
    expect(editor).to_have_text(f'os.ReadDir("{signal.parent}/work/')

    enter("for i := 0; ; i++ { fmt.Println(i) }")
    expect(output).to_contain_text("Too much output")
    page.locator('.jp-NotebookPanel-toolbar [data-command="notebook:interrupt-kernel"]').click()
    expect(output).to_contain_text("interrupted")
    assert 20_000 < output.inner_text().count("\n") < 23_000

    waiting = f"!echo before; until [ -e {signal} ]; do sleep 0.1; done; echo after"
    enter(waiting + "\nimage.NewGray(image.Rect(0, 0, 30, 20))")
    expect(output).to_have_text("before")
    page.reload()
    signal.touch()
    expect(page.get_by_text("Go (dopplernb) | Idle")).to_be_visible()
    enter("%output")
    expect(output).to_contain_text("before\nafter")
    expect(output.locator("img")).to_have_js_property("naturalWidth", 30)
    screenshot("reloaded")


def find_logo(page):
    page.get_by_title("New Launcher").first.click()
    logo = page.locator('.jp-LauncherCard[title="Go (dopplernb)"] img').first
    expect(logo).to_have_js_property("naturalWidth", 64)
