"""The licence check, on a project whose one dependency has a dependency under each licence."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "check-licences"


def write_crate(folder: Path, licence: str | None, dependency: str | None) -> Path:
    (folder / "src").mkdir(parents=True)
    (folder / "src" / "lib.rs").touch()
    lines = ["[package]", f'name = "{folder.name}"', 'version = "1.0.0"', 'edition = "2024"']
    if licence:
        lines += [f'license = "{licence}"']
    if dependency:
        lines += ["[dependencies]", f'{dependency}.path = "../{dependency}"']
    manifest = folder / "Cargo.toml"
    manifest.write_text("\n".join(lines))
    return manifest


def check(folder: Path, licence: str | None) -> subprocess.CompletedProcess[str]:
    write_crate(folder / "indirect", licence, None)
    write_crate(folder / "direct", "MIT", "indirect")
    manifest = write_crate(folder / "project", "MIT", "direct")
    subprocess.run(["cargo", "generate-lockfile", f"--manifest-path={manifest}"], check=True)
    return subprocess.run([CHECK, manifest], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "licence",
    ["MIT/Apache-2.0", "GPL-2.0-only OR MIT", "(GPL-2.0-only OR MIT) AND ISC"],
)
def test_one_allowed_choice_is_enough(tmp_path: Path, licence: str) -> None:
    done = check(tmp_path, licence)
    assert (done.returncode, done.stdout) == (0, "All 3 crates have an allowed licence.\n")


@pytest.mark.parametrize(
    "licence",
    [
        "GPL-3.0-only",
        "MIT AND GPL-3.0-only",
        "(MIT OR ISC) AND GPL-3.0-only",
        "MIT AND (GPL-3.0-only OR (ISC AND MPL-2.0))",
        "MIT WITH Commons-Clause",
        None,
    ],
)
def test_any_other_licence_fails_and_its_crate_is_named(
    tmp_path: Path, licence: str | None
) -> None:
    done = check(tmp_path, licence)
    assert done.returncode == 1
    assert f"indirect 1.0.0: {licence or 'no licence is declared'}\n" in done.stderr
