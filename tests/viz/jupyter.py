"""Starts JupyterLab on this computer alone, and runs a notebook in it."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from selenium.webdriver.support.wait import WebDriverWait

OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    # These would reach out to the internet.
    *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


@contextmanager
def running_notebook(browser, folder, cells):
    """Opens a notebook of these cells in `browser`, and runs them. Its settings are in `folder`."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "lesson.ipynb")
    names = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    env = os.environ | {name: str(folder / ".settings" / name) for name in names}
    env["PYTHONPATH"] = str(Path(__file__).resolve().parents[2])
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    with open(folder / "log.txt", "w") as log:
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        runtime, end = Path(env["JUPYTER_RUNTIME_DIR"]), time.monotonic() + 120
        while not list(runtime.glob("jpserver-*.html")):
            assert server.poll() is None and time.monotonic() < end, Path(log.name).read_text()
            time.sleep(0.1)
        found = json.loads(next(runtime.glob("jpserver-*.json")).read_text())
        browser.get(f"{found['url']}lab/tree/lesson.ipynb?token={found['token']}")
        is_ready = """const session = window.jupyterapp?.shell.currentWidget?.sessionContext;
            return session?.kernelDisplayStatus === 'idle'
                && !document.querySelector('#jupyterlab-splash')"""
        WebDriverWait(browser, 120, 0.2).until(lambda browser: browser.execute_script(is_ready))
        browser.execute_async_script(
            "jupyterapp.commands.execute('notebook:run-all-cells').then(arguments[0])"
        )
        yield
    finally:
        browser.execute_script("window.jupyterapp?.shell.currentWidget?.dispose()")
        browser.get("about:blank")
        server.terminate()
        server.wait(60)
