"""The wheel, installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import planted

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=ROOT,
        check=True,
    )
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--target",
        folder / "site",
        *folder.glob("*.whl"),
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder / "site"


def test_its_command_runs_a_study(installed, foil, scripted):
    foil.env["PYTHONPATH"] = str(installed)
    where = subprocess.check_output(
        [sys.executable, "-c", "import judges; print(judges)"],
        cwd=foil.folder,
        env=foil.env,
        text=True,
    )
    foil.use(scripted(lambda asked: "Answer: 4"))
    foil.run("run", "tutoring", "--model", "openai/m", "--limit", 4)
    foil.run("report", "tutoring", "--out", "report")
    assert (
        str(installed) in where and "--accent" in (foil.folder / "report/report.html").read_text()
    )


def test_it_says_that_it_is_typed(installed):
    assert (installed / "foil/py.typed").exists()


def test_the_example_notebook_runs_in_a_real_kernel(installed, foil, scripted):
    shutil.rmtree(foil.folder / "home")
    foil.use(server := scripted(planted.script))
    notebook = nbformat.read(ROOT / "examples/first-study.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("foil.__file__"))
    client = NotebookClient(notebook, resources={"metadata": {"path": foil.folder}})
    client.execute(
        env=foil.env | {"PYTHONPATH": str(installed), "IPYTHONDIR": str(foil.folder / "ipython")}
    )
    shown = [
        output.data
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    pages = [data["text/html"] for data in shown if "text/html" in data]
    assert str(installed) in shown[-1]["text/plain"] and len(server.requests) == 160
    assert "<progress" in pages[0] and "80 of 80 responses" in pages[0]
    assert "points lower" in pages[1] and "too few ratings" in pages[-1]
