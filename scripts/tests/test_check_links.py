"""The link check, on a small manual."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "check-links"
# These stand apart from the rest of their texts, or the check would apply to this file too.
FOLDER, CITE = "docs", "wire format,"


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("README.md", f"[a]({FOLDER}/page.md#the-nodes-idle) [b](https://example.com)", ""),
        ("README.md", f"[a]({FOLDER}/page.md#title-1) `[b](code)`", ""),
        ("README.md", "[a](page.md)", "no such file"),
        ("README.md", "[a](#title)", "no such heading"),
        ("README.md", f"[a]({FOLDER}/page.md#comment)", "no such heading"),
        ("lib.rs", f"// See {FOLDER}/page.md.", ""),
        ("lib.rs", f"// See {FOLDER}/gone.md.", "no such file"),
        ("README.md", "`crates/code.rs` has [`Type::run`](crates/code.rs)", ""),
        ("README.md", "`crates/gone.rs`", "no such file"),
        ("README.md", "[`Type::stop`](crates/code.rs)", "does not define"),
        ("lib.rs", f'// ({CITE}\n// "Title")', ""),
        ("lib.rs", f'// ({CITE} "Title" and\n// "Other")', "no such heading"),
    ],
)
def test_only_broken_links_fail(tmp_path: Path, name: str, text: str, complaint: str) -> None:
    (tmp_path / FOLDER / "internals").mkdir(parents=True)
    (tmp_path / FOLDER / "internals" / "wire-format.md").write_text("# Title")
    (tmp_path / "crates").mkdir()
    (tmp_path / "crates" / "code.rs").write_text("fn run() { stop() }")
    page = "# Title\n## The node's `idle`\n## Title\n```sh\n# Comment\n```\n"
    (tmp_path / FOLDER / "page.md").write_text(page)
    (tmp_path / name).write_text(text)
    done = subprocess.run([CHECK, tmp_path], capture_output=True, text=True, check=False)
    assert done.returncode == (1 if complaint else 0)
    assert complaint in done.stderr
