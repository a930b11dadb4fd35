"""The structure check, on small crates that break each of its rules."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "check-structure"


def check(folder: Path, files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    for name, text in files.items():
        file = folder / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return subprocess.run([CHECK, folder], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "way_back",
    [
        "use crate::a::A;",
        "use super::super::{a::{self, A}};",
        "use crate::A as Renamed;",
        "fn f() -> crate::a::A {}",
    ],
)
def test_a_cycle_is_found_however_its_import_is_written(tmp_path: Path, way_back: str) -> None:
    files = {"lib.rs": "pub use a::A;", "a.rs": "use crate::b::B;", "b/mod.rs": ""}
    result = check(tmp_path, {**files, "b/inner.rs": way_back})
    assert result.returncode == 1
    assert "a uses b" in result.stdout
    assert "b::inner uses a" in result.stdout


def test_a_cycle_within_a_folder_is_found(tmp_path: Path) -> None:
    files = {"a/mod.rs": "", "a/x.rs": "use super::y::Y;", "a/y.rs": "use super::x::X;"}
    assert "a::x uses a::y" in check(tmp_path, {"lib.rs": "", **files}).stdout


def test_comments_tests_and_a_parents_own_items_make_no_cycle(tmp_path: Path) -> None:
    b = """
use super::Root;
/// See [`crate::a::A`].
const TEXT: &str = "use crate::a::A;";
#[cfg(test)]
mod tests {
    use crate::a::A;
}
"""
    result = check(tmp_path, {"lib.rs": "use b::B;", "a.rs": "use crate::b::B;", "b.rs": b})
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(("second_half", "status"), [(20, 0), (21, 1)])
def test_methods_are_counted_across_files(tmp_path: Path, second_half: int, status: int) -> None:
    def block(count: int) -> str:
        return "impl<'a> Large<'a> {\n" + "    pub fn method(&self) {}\n" * count + "}\n"

    result = check(tmp_path, {"lib.rs": block(20), "more.rs": block(second_half)})
    assert result.returncode == status
    assert ("Large has 41 methods" in result.stdout) == bool(status)
