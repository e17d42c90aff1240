"""Runs a notebook on a Dask cluster, once for each set of parameters, and collects what the runs save.

    python run_on_cluster.py study.ipynb sets.csv out --scheduler tcp://127.0.0.1:8786

The first set's files come back in out/000000, the second's in out/000001, and so on. A second call runs only what is
missing. The workers need dopplernb, but neither this script nor a shared file system. It needs dask and distributed.
"""

import argparse
import codecs
import csv
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from distributed import Client, as_completed, get_worker

Parameters = dict[str, str]
Files = dict[str, bytes]  # by their paths within a folder

RECORD = "_run.json"  # what a result was made from
LOG = "_run.log"
DIGITS = 6  # fixed, so that names sort as the sets do, and stay as they are when sets are added
RETRIES = 3

# These hold runs one level further down, out of reach of out/*/FILE. A leading dot would not hide them from Go's Glob.
FAILED, SUPERSEDED, PARTIAL = "failed", "superseded", "partial"

# Runs its arguments, and kills its process group if standard input closes first, as it does however the worker dies.
TETHER = """
exec 3<&0 </dev/null
(read -r _ <&3; kill -s KILL 0) &
"$@" 3<&-
status=$?
{ kill $!; wait; } 2>/dev/null
exit $status
"""


def read_sets(file: Path) -> list[Parameters]:
    """Reads a CSV file with a row of names, or a JSON list of objects. Every value stays as it was written."""
    data = file.read_bytes()
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        sets = parse_json(text) if text.lstrip().startswith(("[", "{")) else parse_csv(text)
    except UnicodeDecodeError as error:
        raise ValueError(f"{file}: save it as UTF-8 ({error})") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{file}: {error}") from error
    if not 0 < len(sets) <= 10**DIGITS:
        raise ValueError(f"{file} has {len(sets)} sets of parameters: give from 1 to {10**DIGITS}")
    return sets


def parse_csv(text: str) -> list[Parameters]:
    # Spreadsheets in many countries write semicolons. No name has a separator in it, so the first one decides.
    separator = re.match(r"\s*[^,;\t\r\n]*([,;\t])", text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator[1] if separator else ",", strict=True)
    rows = filter(any, reader)
    names = [name.strip() for name in next(rows, [])]
    sets = []
    for row in rows:
        if len(row) != len(names):
            raise ValueError(f"line {reader.line_num} has {len(row)} values for {len(names)} names")
        # A spreadsheet also saves columns that were once used, with nothing in them.
        sets.append(make_set([(name, value) for name, value in zip(names, row, strict=True) if name or value]))
    return sets


def parse_json(text: str) -> list[Parameters]:
    sets = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=make_set)
    if not isinstance(sets, list) or not all(isinstance(each, dict) for each in sets):
        raise ValueError('write a list of objects, such as [{"steps": 8}, {"steps": 16}]')
    return sets


def make_set(pairs: list[tuple[str, Any]]) -> Parameters:
    parameters: Parameters = {}
    for name, value in pairs:
        if not name.isidentifier():
            raise ValueError(f"{name!r} is not the name of a variable")
        if name in parameters:
            raise ValueError(f"{name} is given twice")
        if not isinstance(value, str | bool):
            raise ValueError(f'{name} is no string, number or boolean: write it in Go, such as "[]int{{1, 2}}"')
        parameters[name] = json.dumps(value) if isinstance(value, bool) else value
    return parameters


def read_files(folder: Path, path: Path) -> Files:
    """Reads a file, or all those in a folder, and names them from folder."""
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write_files(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a crash could leave a result that has its name but not its bytes


def read_inputs(notebook: Path, sent: list[Path]) -> Files:
    folder = Path(os.path.abspath(notebook)).parent
    inputs: Files = {}
    for path in (Path(os.path.abspath(each)) for each in [notebook, *sent]):
        if folder not in path.parents:
            raise ValueError(f"--send {path}: it must lie within the notebook's folder, {folder}")
        inputs |= read_files(folder, path)
    return inputs


def fingerprint(notebook: str, inputs: Files) -> str:
    """Of the notebook only the code and its tags count, since Jupyter rewrites the rest whenever it saves."""
    try:
        cells = [cell for cell in json.loads(inputs[notebook])["cells"] if cell["cell_type"] == "code"]
        code = [("".join(cell["source"]), cell.get("metadata", {}).get("tags", [])) for cell in cells]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{notebook} is not a notebook ({error!r})") from error
    others = {name: hashlib.sha256(data).hexdigest() for name, data in inputs.items() if name != notebook}
    return hashlib.sha256(json.dumps([code, others], sort_keys=True).encode()).hexdigest()


def run_on_worker(inputs: Files, command: list[str]) -> tuple[bool, Files]:
    """Returns whether the notebook passed, and the files that it made or changed. What it raises is tried again."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    # Dask clears a dead worker's folder when the next one starts.
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch, tempfile.TemporaryFile() as output:
        folder = Path(scratch)
        write_files(folder, inputs)
        with subprocess.Popen(
            ["sh", "-c", TETHER, "sh", *command],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process:
            while process.returncode is None:
                try:
                    process.wait(timeout=1)
                except subprocess.TimeoutExpired:
                    if task.state == "cancelled":  # Dask cannot stop a thread, and only marks its task
                        raise RuntimeError("nobody waits for this run any more") from None
        output.seek(0)
        log = output.read()
        # A batch system that takes a machine back signals the run as well as its worker. That is no fault of a cell.
        was_signalled = process.returncode == 1 and b" signal received" in log.rstrip().rpartition(b"\n")[2]
        if was_signalled or process.returncode not in (0, 1):
            raise RuntimeError(f"{command[0]} ended with status {process.returncode}: {complaint(log)}")
        made = {name: data for name, data in read_files(folder, folder).items() if inputs.get(name) != data}
        return process.returncode == 0, made | {LOG: log}


def complaint(log: bytes) -> str:
    return log.decode(errors="replace").rstrip().rpartition("\n")[2]


def reuse_results(out: Path, records: dict[str, bytes]) -> list[str]:
    """Leaves in out only the results that have these records, each under its name, and returns the names missing."""
    for name in records:
        if (out / name).exists() and not (out / name / RECORD).exists():
            raise ValueError(f"{out / name} has no {RECORD}, so it is not a result: move it, or name another folder")
    for record in list(out.glob(f"{'[0-9]' * DIGITS}/{RECORD}")):
        if record.read_bytes() != records.get(record.parent.name):
            (out / SUPERSEDED).mkdir(exist_ok=True)
            record.parent.rename(out / SUPERSEDED / f"{record.parent.name}-{uuid.uuid4().hex[:8]}")
    shelved = {record.read_bytes(): record.parent for record in out.glob(f"{SUPERSEDED}/*/{RECORD}")}
    for name, wanted in records.items():
        if wanted in shelved and not (out / name).exists():
            shelved.pop(wanted).rename(out / name)
    for record in list(out.glob(f"{FAILED}/*/{RECORD}")):
        shutil.rmtree(record.parent)
    return [name for name in records if not (out / name).exists()]


def publish(out: Path, destination: Path, files: Files) -> None:
    """Makes a folder appear whole or not at all."""
    staged = out / PARTIAL / uuid.uuid4().hex
    try:
        write_files(staged, files)
        destination.parent.mkdir(exist_ok=True)
        staged.rename(destination)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def collect(future: Any, out: Path, name: str, record: bytes) -> str | None:
    """Saves a run's files, and returns what went wrong, if anything did."""
    try:
        passed, files = future.result()
        publish(out, out / name if passed else out / FAILED / name, files | {RECORD: record})
    except Exception as error:  # whatever befell this run, the others go on
        return f"{type(error).__name__}: {error}"
    return None if passed else f"{complaint(files[LOG])} (see {out / FAILED / name / LOG})"


def run_missing(options: argparse.Namespace) -> int:
    """Returns the number of sets that failed."""
    notebook, out = options.notebook.name, options.out
    sets = {f"{index:0{DIGITS}}": each for index, each in enumerate(read_sets(options.sets))}
    inputs = read_inputs(options.notebook, options.send)
    source = fingerprint(notebook, inputs)
    records = {
        name: json.dumps({"notebook": source, "parameters": each}, indent=1, sort_keys=True).encode()
        for name, each in sets.items()
    }
    out.mkdir(parents=True, exist_ok=True)
    missing = reuse_results(out, records)
    print(f"{len(sets) - len(missing)} of {len(sets)} are done already", flush=True)
    if not missing:
        return 0

    command = [options.dopplernb, "run", f"./{notebook}", "-o", f"./{notebook}", f"--timeout={options.timeout}"]
    where = "scheduler_file" if os.path.isfile(options.scheduler) else "address"
    failures = 0
    with Client(**{where: options.scheduler}) as client:
        if not client.nthreads():
            print("waiting for workers", flush=True)
        # As a task they are sent once and outlive any worker, which scattered data does not.
        shared = client.submit(dict, inputs, pure=False)
        names = {}
        for name in missing:
            flags = [f"-p={variable}={value}" for variable, value in sets[name].items()]
            names[client.submit(run_on_worker, shared, command + flags, pure=False, retries=RETRIES)] = name
        for future in as_completed(names):
            name = names.pop(future)
            fault = collect(future, out, name, records[name])
            future.release()  # or the workers would hold every result until the end
            if fault:
                failures += 1
                print(f"{name} failed, with {sets[name]}: {fault}", file=sys.stderr, flush=True)
            else:
                print(f"{name} is done", flush=True)
    print(f"{len(sets) - failures} of {len(sets)} are in {out}")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("notebook", type=Path, help="it needs a cell tagged `parameters`")
    add("sets", type=Path, help="CSV with a row of names, or a JSON list of objects")
    add("out", type=Path, help="the folder for the results")
    add("--scheduler", required=True, help="its address, or the scheduler file that it wrote")
    add("--send", type=Path, action="append", default=[], metavar="PATH", help="a file or folder that the cells read")
    add("--dopplernb", default="dopplernb", metavar="FILE", help="the binary on the workers, if it is not on PATH")
    add("--timeout", default="0", metavar="DURATION", help="fail a run at a cell that takes longer, such as 10m")
    try:
        sys.exit(1 if run_missing(parser.parse_args()) else 0)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")
    except KeyboardInterrupt:
        sys.exit(f"{parser.prog}: stopped; the same command goes on from here")


if __name__ == "__main__":
    main()
