"""Batches: finding the files, identical bytes however they run, and what fails alone."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
from plain_files import atom_lines, backbone_of, save

from rotamer_plugin import RotamerError, pack, pack_files, rank_files, score, score_files
from rotamer_plugin.batches.run import Batch, Outcome, run_batch
from rotamer_plugin.batches.tasks import Tasks
from rotamer_plugin.cli import main
from rotamer_plugin.files import atomic_output
from rotamer_plugin.library.load import SHIPPED, load_library

NAMES = [f"in/{k:02}.pdb" for k in range(10)] + ["in/deep/00.pdb"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with eleven peptides of different lengths among other files."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep").mkdir(parents=True)
    for last, name in enumerate(NAMES, 5):
        save(tmp_path / name, atom_lines(last=last))
    for name in ("in/notes.txt", "in/._00.pdb"):
        (tmp_path / name).write_text("not a structure\n")
    return tmp_path


def files(folder):
    paths = Path(folder).rglob("*")
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if p.is_file()}


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def die_on_03(structure):
    if structure.name.endswith("03.pdb"):
        with atomic_output("out/03.pdb"):
            os.kill(os.getpid(), signal.SIGKILL)
    return structure, []


def test_a_folder_keeps_its_tree_and_its_own_output_is_not_read(folder):
    for _ in range(2):
        assert pack_files("in", "in/out").done == len(NAMES)
    assert files("in/out") == {name[3:]: pack(name).structure.to_bytes() for name in NAMES}


@pytest.mark.parametrize("command", ["pack", "rank", "score"])
def test_the_bytes_do_not_depend_on_the_jobs(folder, command, capsys):
    printed = []
    for jobs in ("1", "3"):
        assert main([command, "in", "-o", jobs, "--jobs", jobs]) == 0
        printed.append(capsys.readouterr().out)
    assert files("1") == files("3") and len(set(files("1").values())) == len(NAMES)
    assert printed[0] == printed[1]


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_any_executor_gives_the_same_bytes_in_the_same_order(folder, kind):
    seen = []
    pack_files("in", "plain")
    with kind(2) as executor:
        pack_files("in", "out", executor=executor, each=lambda outcome: seen.append(outcome.source))
    assert files("out") == files("plain") and seen == NAMES


def test_a_list_as_people_save_it(folder):
    Path("list.txt").write_bytes(b'\xef\xbb\xbfin/01.pdb \r\n\r\n# x\r\n"in/deep"\r\n./in/01.pdb')
    assert main(["rank", "in/02.pdb", "--list", "list.txt", "-o", "out", "--format", "csv"]) == 0
    assert set(files("out")) == {"00.csv", "01.csv", "02.csv"}


def test_bad_files_fail_alone_and_a_second_run_does_only_those(folder, capsys):
    Path("in/03.pdb").rename("good")
    Path("in/03.pdb").write_text("junk\n")
    command = ["pack", "in", "-o", "out", "--jobs", "2", "--summary", "out/summary.csv"]
    assert main(command) == 1
    error, *table = capsys.readouterr().err.splitlines()
    assert "in/03.pdb" in error and table[1].split() == ["11", "10", "0", "1"]
    rows = rows_of("out/summary.csv")
    assert [row["input"] for row in rows] == NAMES and rows[3]["status"] == "failed"
    assert [row["packed"] for row in rows[:5]] == ["5", "6", "7", "", "9"]

    Path("good").replace("in/03.pdb")
    kept = Path("out/00.pdb").stat().st_ino
    assert main([*command, "--skip-existing"]) == 0
    assert [row["input"] for row in rows_of(command[-1]) if row["status"] == "done"] == [NAMES[3]]
    assert Path("out/00.pdb").stat().st_ino == kept


def test_a_worker_that_dies_takes_only_its_file_and_leaves_no_draft(folder):
    Path("out").mkdir()
    tally = pack_files("in", "out", jobs=2, finish=die_on_03)
    (error,) = tally.errors
    assert error.startswith("in/03.pdb: its worker died")
    assert set(files("out")) == {name[3:] for name in NAMES} - {"03.pdb"}


def test_a_broken_executor_is_one_error(folder):
    Path("out").mkdir()
    with ProcessPoolExecutor(1) as executor, pytest.raises(RotamerError, match="skip-existing"):
        pack_files("in", "out", executor=executor, finish=die_on_03)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("pack in -o in", "would overwrite"),
        ("pack in -o out --summary in/00.pdb", "would overwrite"),
        ("pack in -o out --summary out/00.pdb", "is an output"),
        ("pack --list in/notes.txt -o out --summary in/notes.txt", "would overwrite"),
        ("pack --list in/00.pdb -o out", "not a list"),
        ("pack --list absent -o out", "absent"),
        ("pack empty -o out", "holds no file"),
        ("pack in -o out --jobs 0", "jobs"),
        ("pack in -o out --template absent", "absent"),
        ("rank in", "not a folder"),
        ("rank in -o out --plot p.png", "single input"),
        ("score in --skip-existing", "-o FOLDER"),
        ("score in/00.pdb -o in/00.pdb", "would overwrite"),
    ],
)
def test_a_bad_request_is_one_error_before_anything_runs(folder, capsys, words, named):
    Path("empty").mkdir()
    before = files(folder)
    assert main(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert named in line and files(folder) == before


def test_scores_of_many_files_make_one_table(folder, capsys):
    expected = [row for name in NAMES for row in score(name)]
    assert main(["score", "in", "--json", "--jobs", "2"]) == 0
    assert json.loads(capsys.readouterr().out) == expected
    assert main(["score", "in", "--csv"]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [row["rotamer"] for row in rows] == [row["rotamer"] for row in expected]
    found = []
    score_files("in", each=lambda outcome: found.extend(outcome.detail))
    assert found == expected


def test_a_library_file_is_read_once_until_it_changes(folder):
    shutil.copy(SHIPPED["default"], "mine.npz")
    first = load_library("mine.npz")
    assert load_library("mine.npz") is first
    shutil.copy(SHIPPED["paper"], "mine.npz")
    assert load_library("mine.npz").fingerprint != first.fingerprint


def test_memory_does_not_grow_with_the_files(folder):
    def peak(count):
        for k in range(count):
            Path(f"out/{k}.lib").touch()
        tracemalloc.start()
        tally = rank_files((f"{k}.pdb" for k in range(count)), "out", skip_existing=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert tally.skipped == count
        return most

    Path("out").mkdir()
    peak(2)
    assert peak(4000) < peak(400) + 50_000


def test_ctrl_c_leaves_only_whole_files(folder):
    save(folder / "model.pdb", backbone_of(atom_lines()))
    Path("many").mkdir()
    for k in range(500):
        Path(f"many/{k}.pdb").symlink_to("../model.pdb")
    expected = pack("model.pdb").structure.to_bytes()
    words = "-m rotamer_plugin pack many -o out --jobs 2 -q --summary out/summary.csv"
    process = subprocess.Popen(
        [sys.executable, *words.split()],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and len(list(folder.glob("out/*.pdb"))) < 3:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1] and process.returncode == 130
    assert set(files("out").values()) == {expected} and len(files("out")) < 500


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(folder, monkeypatch):
    distributed = pytest.importorskip("distributed")
    pack_files("in", "plain", template="in/09.pdb")
    rank_files("in", "plain")
    monkeypatch.chdir(folder / "in/deep")  # The workers start in another folder than the command.
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    )
    with cluster, distributed.Client(cluster) as client:
        monkeypatch.chdir(folder)
        victim, *_ = client.run(os.getpid).values()
        still_to_do = []

        def kill(outcome):
            if not still_to_do:
                still_to_do.append(len(NAMES) - len(list(folder.glob("out/**/*.pdb"))))
                os.kill(victim, signal.SIGKILL)

        def slowly(structure):
            time.sleep(0.2)
            return structure, []

        executor = client.get_executor(pure=False)
        options = {"template": "in/09.pdb", "finish": slowly}
        tally = pack_files("in", "out", executor=executor, each=kill, **options)
        assert tally.done == len(NAMES) and still_to_do[0] > 0
        assert victim not in client.run(os.getpid).values()
        assert main(["rank", "in", "-o", "out", "--scheduler", cluster.scheduler_address]) == 0
    written = {name: text for name, text in files("out").items() if not name.endswith(".part")}
    assert written == files("plain")


def test_on_dask_a_file_that_kills_every_worker_fails_alone(folder):
    distributed = pytest.importorskip("distributed")

    def job(task):
        if task.source == "in/03.pdb":
            os.kill(os.getpid(), signal.SIGKILL)
        return Outcome(task.source, task.target)

    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    local |= {"n_workers": 1, "threads_per_worker": 1, "scheduler_kwargs": {"allowed_failures": 0}}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        batch = Batch(executor=client.get_executor(pure=False))
        tally = run_batch(job, Tasks("in", None, str), batch, "dying", ())
    (error,) = tally.errors
    assert error.startswith("in/03.pdb: its worker died") and tally.done == len(NAMES) - 1
