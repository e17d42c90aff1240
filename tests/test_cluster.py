"""tools/run_on_cluster.py, as a user runs it, against a Dask cluster on loopback."""

import json
import os
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from distributed import LocalCluster
from harness import BINARY, PATIENCE, ROOT, assert_ended, eventually, outputs_text, write_notebook

SCRIPT = ROOT / "tools" / "run_on_cluster.py"
script = runpy.run_path(str(SCRIPT))

PARAMETERS = 'label := ""\nsteps := 1'
# Each run notes its label in the test's folder. The first with the label "hang" starts a program, and never ends.
STUDY = """
import ("fmt"; "os"; "os/exec"; "time")
notes, _ := os.OpenFile(folder+"/runs", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
fmt.Fprintln(notes, label)
os.MkdirAll("deep", 0o700)
os.WriteFile("saved.txt", []byte(fmt.Sprint(label, ":", steps)), 0o600)
if sent, err := os.ReadFile("data/sent.txt"); err == nil {
    os.WriteFile("deep/copy.txt", sent, 0o600)
}
if _, err := os.Stat(folder + "/hung"); err != nil && label == "hang" {
    program := exec.Command("sleep", "600")
    program.Start()
    place, _ := os.Getwd()
    os.WriteFile(folder+"/place", []byte(place), 0o600)
    os.WriteFile(folder+"/ids", []byte(fmt.Sprint(os.Getppid(), os.Getpid(), program.Process.Pid)), 0o600)
    os.Rename(folder+"/ids", folder+"/hung")
    time.Sleep(time.Hour)
}
if steps < 0 {
    panic("too few steps")
}
fmt.Println("took", steps)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        # With no dashboard the scheduler still serves its health checks over HTTP, at this address.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "scheduler_file": str(folder / "scheduler.json")},
        local_directory=folder,
    ) as started:
        yield started


class Study:
    """A notebook and its results in a folder that the workers do not run in."""

    def __init__(self, folder, scheduler):
        self.folder, self.scheduler = folder, scheduler
        self.out = folder / "out"
        self.notebook = folder / "study.ipynb"
        write_notebook(self.notebook, f"folder := `{folder}`", STUDY, parameters=PARAMETERS)

    @contextmanager
    def running(self, sets, *flags):
        (self.folder / "sets.json").write_text(json.dumps(sets))
        (self.folder / "runs").write_text("")
        command = [sys.executable, SCRIPT, "study.ipynb", "sets.json", "out", "--scheduler", self.scheduler]
        command += ["--dopplernb", BINARY, *flags]
        with subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, sets, *flags, status=0):
        with self.running(sets, *flags) as process:
            return finish(process, status)

    def hung(self):
        """The ids of the hung `dopplernb run`, of the process of its cells, and of the program that this started."""
        eventually((self.folder / "hung").exists, "a run to hang")
        return (self.folder / "hung").read_text().split()

    @property
    def runs(self):
        return sorted((self.folder / "runs").read_text().splitlines())

    @property
    def saved(self):
        """As doppler.ReadTraces would find them: like Go's Glob, this one matches names that begin with a dot."""
        return [file.read_text() for file in sorted(self.out.glob("*/saved.txt"))]


@pytest.fixture
def study(cluster, tmp_path):
    return Study(tmp_path, cluster.scheduler_address)


def finish(process, status=0):
    _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, errors
    return errors


def labelled(*labels):
    return [{"label": label} for label in labels]


def assert_all_ended(run, cells, program):
    assert_ended(f"{run} {cells}")
    assert_ended(f"{cells} {program}")


def test_a_killed_workers_share_is_run_again_and_leaves_no_orphan(study, cluster):
    labels = ["hang", *"abcdefghij"]  # over ten, which names without zeros would put out of order
    with study.running(labelled(*labels)) as process:
        run, cells, program = study.hung()
        assert not (study.out / "000000").exists()
        place = Path((study.folder / "place").read_text())
        (worker,) = (each for each in cluster.workers.values() if place.parent.samefile(each.worker_dir))
        os.kill(worker.pid, signal.SIGKILL)
        assert_all_ended(run, cells, program)
        finish(process)
    assert study.saved == [f"{label}:1" for label in labels]
    assert study.runs.count("hang") == 2


def test_a_run_that_the_batch_system_signals_is_run_again(study):
    with study.running(labelled("hang")) as process:
        os.kill(int(study.hung()[0]), signal.SIGTERM)
        finish(process)
    assert study.saved == ["hang:1"]


def test_stopping_the_script_stops_its_runs(study):
    with study.running(labelled("hang")) as process:
        ids = study.hung()
        process.terminate()
        assert_all_ended(*ids)
    assert study.saved == []


def test_a_failure_spares_the_others_and_only_it_is_run_again(study, cluster):
    text = "-o $(touch pwned) `id`; \"é\" = 'x' \\"
    sets = [{"label": "bad", "steps": -1}, {"label": text, "steps": 2}, {"label": "hang"}]
    (study.folder / "data").mkdir()
    (study.folder / "data" / "sent.txt").write_text("sent")
    study.scheduler = cluster.scheduler.scheduler_file
    errors = study.run(sets, "--send", "data", "--timeout", "4s", status=1)
    assert "000000 failed" in errors and "000002 failed" in errors and "000001" not in errors
    assert "too few steps" in (study.out / "failed" / "000000" / "_run.log").read_text()
    assert study.runs == sorted(["bad", text, "hang"])
    assert study.saved == [f"{text}:2"]
    result = study.out / "000001"
    assert {file.name for file in result.iterdir()} == {"_run.json", "_run.log", "deep", "saved.txt", "study.ipynb"}
    assert (result / "deep" / "copy.txt").read_text() == "sent"
    assert "took 2" in outputs_text(nbformat.read(result / "study.ipynb", as_version=4))

    sets[0]["steps"] = 3
    study.run(sets, "--send", "data")
    assert study.runs == ["bad", "hang"]
    assert study.saved == ["bad:3", f"{text}:2", "hang:1"]
    assert not any((study.out / "failed").iterdir())


def test_only_results_of_this_notebook_and_these_parameters_count(study):
    study.run(labelled("a", "b", "c"))
    study.run(labelled("new", "a"))
    assert (study.runs, study.saved) == (["new"], ["new:1", "a:1"])

    study.notebook.write_text(study.notebook.read_text().replace("steps := 1", "steps := 5"))
    study.run(labelled("new", "a"))
    assert (study.runs, study.saved) == (["a", "new"], ["new:5", "a:5"])


def test_a_binary_that_the_workers_lack_is_named(study):
    assert "/absent/dopplernb ended with status 127" in study.run([{}], "--dopplernb", "/absent/dopplernb", status=1)


def test_code_tags_and_sent_files_make_another_notebook_but_outputs_do_not():
    def fingerprint(sent=b"", **changes):
        cell = {"cell_type": "code", "source": "a\nb", "metadata": {}} | changes
        return script["fingerprint"]("n", {"n": json.dumps({"cells": [cell]}).encode("utf-8-sig"), "data": sent})

    assert fingerprint() == fingerprint(source=["a\n", "b"], outputs=[{}], execution_count=3)
    others = [fingerprint(source="a"), fingerprint(metadata={"tags": ["skip-execution"]}), fingerprint(sent=b"1")]
    assert fingerprint() not in others


def test_a_result_that_cannot_be_written_whole_does_not_appear(tmp_path):
    with pytest.raises(OSError):
        script["publish"](tmp_path, tmp_path / "000000", {"a": b"written", "a/b": b"under a file"})
    assert [path.name for path in tmp_path.rglob("*")] == ["partial"]


def test_what_is_not_the_scripts_own_is_left_alone(tmp_path):
    (tmp_path / "000000").mkdir()
    with pytest.raises(ValueError, match="not a result"):
        script["reuse_results"](tmp_path, {"000000": b"{}"})
    notebook = write_notebook(tmp_path / "000000" / "n.ipynb")
    with pytest.raises(ValueError, match="within the notebook's folder"):
        script["read_inputs"](notebook, [notebook.parent / ".." / "outside"])


@pytest.mark.parametrize(
    "data",
    [
        'label,rate,on\n"é, ""b""",1.10,true\n007,1e3,false'.encode(),
        'label, rate, on,\r\n"é, ""b""",1.10,true,\r\n\r\n007,1e3,false,\r\n,,,\r\n'.encode("utf-8-sig"),
        'label;rate;on\r"é, ""b""";1.10;true\r007;1e3;false\r'.encode(),
        'label\trate\ton\r\n"é, ""b"""\t1.10\ttrue\r\n007\t1e3\tfalse\r\n'.encode("utf-16"),
        '[{"label":"é, \\"b\\"","rate":1.10,"on":true},\r\n{"label":"007","rate":1e3,"on":false}]'.encode("utf-8-sig"),
    ],
    ids=["plain", "spreadsheet", "semicolons", "utf-16", "json"],
)
def test_parameters_are_read_as_they_were_written(tmp_path, data):
    (tmp_path / "sets").write_bytes(data)
    assert script["read_sets"](tmp_path / "sets") == [
        {"label": 'é, "b"', "rate": "1.10", "on": "true"},
        {"label": "007", "rate": "1e3", "on": "false"},
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "has 0 sets"),
        (b"a,b\n", "has 0 sets"),
        (b"a,b\n1,2\n3\n", "line 3 has 1 values for 2 names"),
        (b'a\n"open\nmore\n', "unexpected end"),
        (b"a,a\n1,2\n", "a is given twice"),
        (b"1,2\n3,4\n", "'1' is not the name"),
        (b"a\n\xe9\n", "save it as UTF-8"),
        (b'{"a": 1}', "a list of objects"),
        (b'[{"a": [1]}]', "write it in Go"),
        (b'[{"a": null}]', "write it in Go"),
    ],
)
def test_a_faulty_file_of_parameters_is_explained(tmp_path, data, message):
    (tmp_path / "sets").write_bytes(data)
    with pytest.raises(ValueError, match=f"sets.*{message}"):
        script["read_sets"](tmp_path / "sets")
