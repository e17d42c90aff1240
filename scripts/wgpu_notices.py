"""Writes the licences of the Rust crates in both WebGPU runtimes: NOTICE-wgpu, and the NOTICE beside the current one.

Run it whenever the binding's version changes in go.mod, or Cargo.lock changes. It needs Go and cargo, which fetches
each crate. The binding ships static libraries, whose members name their crates, and whose source paths give most of
the versions.
"""

import json
import os
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINDING = "github.com/cogentcore/webgpu"
PLATFORMS = ("linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64")
CURRENT = ROOT / "engine/internal/backend/webgpu/gpu/library"
TARGETS = ("x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-apple-darwin", "aarch64-apple-darwin")

# wgpu was built from git, so its paths hold a commit. The licence is read from a release of that commit's series.
WGPU_CRATES = ("naga", "wgpu-core", "wgpu-hal", "wgpu-types")
WGPU_SERIES = {"87576b7": "0.19", "5c5c8b1": "22"}
# Crates that leave no path behind, with a release of the time whose licence is read. They are listed with no version.
UNRECORDED = """ahash@0.8.11 bitflags@2.5.0 block@0.1.6 core-foundation-sys@0.8.6 core-graphics-types@0.1.3
equivalent@1.0.1 fixedbitset@0.4.2 foreign-types@0.5.0 foreign-types-shared@0.3.1 gpu-alloc-types@0.3.0
gpu-descriptor-types@0.1.2 hexf-parse@0.2.1 libloading@0.8.3 lock_api@0.4.11 malloc_buf@0.0.6 profiling@1.0.15
raw-window-handle@0.6.1 renderdoc-sys@1.1.0 rustc-hash@1.1.0 scopeguard@1.2.0 spirv@0.3.0 thiserror@1.0.58
unicode-xid@0.2.4"""
# Members that are no published crate. NOTICE speaks for them.
UNPUBLISHED = re.compile("wgpu_native|std|std_detect|core|alloc|unwind|panic_unwind|rustc_std_workspace_.*")

LICENCE_FILE = re.compile(r"(?i)(un)?licen[cs]e|notice")
COPYRIGHT = re.compile(r"(?m)^[ \t/#]*(Copyright +(?:\([cC]\)|©|\d|[A-Z][a-z]).*)\n")
TITLE = re.compile(r"(?i)\A\W*(the )?MIT licen[cs]e( \(MIT\))?\s*\n")
APACHE = "The Apache License 2.0, which is in LICENSE."


@dataclass(frozen=True)
class Crate:
    name: str
    version: str
    recorded: bool = True


@dataclass
class Licence:
    text: str
    copyrights: dict[Crate, set[str]] = field(default_factory=lambda: defaultdict(set))


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout


def crates_in(library: Path) -> set[Crate]:
    content = library.read_bytes().decode("latin-1")
    paths = re.findall(r"/(?:registry/src/[^/]+|rust/deps)/([\w-]+?)-(\d+\.\d+\.\d+)", content)
    known = {Crate(name, version) for name, version in paths}
    (commit,) = set(re.findall(r"/checkouts/wgpu-\w+/(\w+)/", content))
    known |= {Crate(name, WGPU_SERIES[commit], recorded=False) for name in WGPU_CRATES}
    guessed = {Crate(name, version, recorded=False) for name, version in re.findall(r"(\S+)@(\S+)", UNRECORDED)}

    crates = set()
    for member in set(re.findall(r"(?m)^(\w+)[-.].*\.rcgu\.o$", output("ar", "t", library))):
        if UNPUBLISHED.fullmatch(member):
            continue
        found = named(member, known) or named(member, guessed)
        if not found:
            raise SystemExit(f"{library} holds {member} and records no version for it: add it to UNRECORDED")
        crates |= found
    return crates


def named(member: str, crates: set[Crate]) -> set[Crate]:
    return {crate for crate in crates if crate.name.replace("-", "_") == member}


def fetch(crate: Crate) -> Path:
    """Returns the folder in which cargo has unpacked a crate."""
    described = output("cargo", "info", "--quiet", f"{crate.name}@{crate.version}")
    (version,) = re.findall(r"(?m)^version: (\S+)", described)
    home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    return next(home.glob(f"registry/src/*/{crate.name}-{version}"))


def licences_of(folder: Path) -> list[tuple[str, list[str]]]:
    """Returns each licence's text without its copyright lines, and those lines."""
    found = []
    for file in sorted(folder.iterdir()):
        if file.is_file() and LICENCE_FILE.match(file.name):
            text = file.read_text(encoding="utf-8")
            lines = [" ".join(line.split()) for line in COPYRIGHT.findall(text)]
            is_apache = re.match(r"\W*Apache License\s+Version 2\.0", COPYRIGHT.sub("", text))
            found.append((APACHE if is_apache else TITLE.sub("", COPYRIGHT.sub("", text)).strip(), lines))
    if found:
        return found
    manifest = (folder / "Cargo.toml").read_text(encoding="utf-8")
    (declared,) = re.findall(r'(?m)^license = "(.*)"', manifest)
    authors = re.findall(r'"([^"<]+?)\s*[<"]', "".join(re.findall(r"(?ms)^authors = \[(.*?)\]", manifest)))
    return [(f"These crates ship no licence file, and declare: {declared}", [f"By {name}" for name in authors])]


def describe(licence: Licence) -> str:
    versions: dict[str, set[str]] = defaultdict(set)
    copyrights: dict[str, set[str]] = defaultdict(set)
    for crate, lines in licence.copyrights.items():
        versions[crate.name] |= {crate.version} if crate.recorded else set()
        copyrights[crate.name] |= lines
    rows = [
        f"{name} {', '.join(sorted(versions[name]))}".strip() + "".join(f"\n    {line}" for line in sorted(lines))
        for name, lines in sorted(copyrights.items())
    ]
    text = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)[ \t]+$", "", licence.text))
    return "\n".join(["--------", *rows, "", text, ""])


def write_notice(file: Path, heading: str, crates: set[Crate]) -> None:
    licences: dict[str, Licence] = {}
    for crate in sorted(crates, key=lambda crate: (crate.name, crate.version)):
        for text, lines in licences_of(fetch(crate)):
            words = " ".join(re.findall(r"\w+", text.lower()))
            licences.setdefault(words, Licence(text)).copyrights[crate].update(lines)
    ordered = sorted(licences.values(), key=lambda licence: -len(licence.copyrights))
    heading += "Made by scripts/wgpu_notices.py.\n"
    file.write_text("\n".join([heading, *map(describe, ordered)]), encoding="utf-8")


def write_linked() -> None:
    module = json.loads(output("go", "mod", "download", "-json", BINDING))
    libraries = [Path(module["Dir"], "wgpu", "lib", platform, "libwgpu_native.a") for platform in PLATFORMS]
    heading = (
        f"The Rust crates in the libraries of {BINDING}@{module['Version']}, for Linux and macOS.\n"
        "Each licence follows the crates that it covers, with their versions where the libraries record them.\n"
    )
    write_notice(ROOT / "NOTICE-wgpu", heading, set().union(*map(crates_in, libraries)))


def write_current() -> None:
    # Macros and build scripts run on the builder's machine, and are not in the library.
    options = ["--locked", "--edges=normal,no-proc-macro", "--prefix=none", *(f"--target={t}" for t in TARGETS)]
    tree = output("cargo", "tree", "--manifest-path", CURRENT / "Cargo.toml", *options)
    crates = {Crate(name, version) for name, version in re.findall(r"(?m)^(\S+) v(\S+)", tree)}
    checksum = output("cksum", CURRENT / "Cargo.lock").split()[0]
    heading = (
        f"The Rust crates in libdopplernb_wgpu, for Linux and macOS, by the Cargo.lock whose checksum is {checksum}.\n"
        "Each licence follows the crates that it covers.\n"
    )
    write_notice(CURRENT / "NOTICE", heading, {crate for crate in crates if crate.name != "dopplernb-wgpu"})


if __name__ == "__main__":
    write_linked()
    write_current()
