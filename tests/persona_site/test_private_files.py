"""Files are private from the start, and a killed write leaves nothing for good."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from persona_core.files import PRIVATE, written_whole
from persona_site.installation import environment
from tests.support import planted
from tests.support.commands import command
from tests.support.installation import Installation
from tests.support.studies import imported, pair_rows, stored

ROOT = Path(__file__).resolve().parents[2]
KILLED_WRITE = """
import os, pathlib, signal, sys
from persona_core.files import written_whole
with written_whole(pathlib.Path(sys.argv[1])) as file:
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""
KILLED_FOLDER = """
import os, pathlib, signal, sys
from persona_core.files import folder_written_whole
with folder_written_whole(pathlib.Path(sys.argv[1])) as draft:
    (draft / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""
GUEST = """
import os, foil
foil.studies()
assert os.umask(0) == 0
"""


@pytest.fixture(autouse=True)
def permissive_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def readable_by_others(folder):
    return sorted(path.name for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077)


def test_a_home_that_existed_is_closed_but_other_files_in_it_are_left_alone(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    ours = (
        "foil.sqlite3",
        "foil.sqlite3-wal",
        "foil.sqlite3.queue",
        "before-upgrade-1.sqlite3",
        ".12.lock",
    )
    for name in (*ours, "notes.txt"):
        (tmp_path / name).touch(0o644)
    monkeypatch.setenv("FOIL_HOME", str(tmp_path))
    assert readable_by_others(environment.home()) == ["notes.txt"]


def test_a_folder_that_everybody_shares_stays_shared(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    monkeypatch.setenv("FOIL_HOME", str(tmp_path))
    assert environment.home().stat().st_mode & 0o7777 == 0o1777


def test_the_library_makes_private_files_and_leaves_the_umask_alone(tmp_path):
    (tmp_path / "home").mkdir(0o777)
    subprocess.run(
        [sys.executable, "-c", GUEST], env=Installation(tmp_path).env, check=True, cwd=tmp_path
    )
    assert (tmp_path / "home/foil.sqlite3").exists() and readable_by_others(tmp_path / "home") == []


def test_the_next_write_removes_what_a_killed_one_left_but_not_a_live_ones_draft(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITE, tmp_path / "killed"], cwd=ROOT, check=False)
    [abandoned] = tmp_path.iterdir()
    with written_whole(tmp_path / "slow", PRIVATE) as slow:
        slow.write(b"whole")
        slow.flush()
        assert not abandoned.exists() and readable_by_others(tmp_path) == []
        with written_whole(tmp_path / "quick"):
            pass
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "slow": b"whole",
        "quick": b"",
    }


@pytest.mark.django_db
@pytest.mark.parametrize("exists", [False, True])
def test_a_release_that_was_killed_can_be_made_again(tmp_path, exists):
    imported(tmp_path, pair_rows(1))
    folder = tmp_path / "out/release"
    (folder if exists else folder.parent).mkdir(parents=True)
    subprocess.run([sys.executable, "-c", KILLED_FOLDER, folder], cwd=ROOT, check=False)
    assert list(tmp_path.rglob("half")) and not (folder / "half").exists()
    command("release", "sums", "--out", folder)
    assert (folder / "SHA256SUMS").exists() and not list(tmp_path.rglob("*.partial"))


@pytest.mark.django_db
def test_tables_with_names_or_comments_are_private(tmp_path):
    imported(tmp_path, pair_rows(1))
    command("export", "sums", "--out", tmp_path / "personal", "--personal")
    command("export", "sums", "--out", tmp_path / "team")
    assert readable_by_others(tmp_path / "personal") == ["study.json"]
    assert readable_by_others(tmp_path / "team") == [
        "items.csv",
        "responses.csv",
        "study.json",
        "team",
        "verdicts.csv",
    ]


@pytest.mark.django_db
def test_a_release_holds_no_markup_and_no_file_name(tmp_path):
    study = stored(tmp_path, 1, planted.NO_JUDGE + 'title: "Q&A <img src=x onerror=y> ![a](b)"\n')
    study.notices.create(
        text="The import of Ada Example.csv has not ended, so some of its scores are missing."
    )
    command("release", "sums", "--out", tmp_path / "release")
    card = (tmp_path / "release/README.md").read_text()
    assert (
        YAML(typ="safe").load(card.split("---\n")[1])["pretty_name"]
        == "Q&A &lt;img src=x onerror=y&gt; !&#91;a](b)"
    )
    assert "<img" not in card
    description = (tmp_path / "release/study.json").read_text()
    assert "The import of a file has not ended" in description and "Ada" not in description


def test_an_image_is_built_from_the_packages_alone():
    rules = [
        line
        for line in (ROOT / ".dockerignore").read_text().splitlines()
        if not line.startswith("#")
    ]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    let_through = {rule[1:] for rule in rules if rule.startswith("!")}
    assert rules[0] == "*" and let_through == {
        *packages,
        "LICENSE",
        "README.md",
        "pyproject.toml",
        "requirements.txt",
    }
    last_stage = (ROOT / "Dockerfile").read_text().split("\nFROM ")[-1]
    assert "COPY ." not in last_stage and "VOLUME /data" in last_stage
