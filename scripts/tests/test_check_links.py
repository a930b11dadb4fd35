"""The link check, on a small manual."""

import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "check-links"
FOLDER = "docs"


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
    ],
)
def test_only_broken_links_fail(tmp_path: Path, name: str, text: str, complaint: str) -> None:
    (tmp_path / FOLDER).mkdir()
    page = "# Title\n## The node's `idle`\n## Title\n```sh\n# Comment\n```\n"
    (tmp_path / FOLDER / "page.md").write_text(page)
    (tmp_path / name).write_text(text)
    done = subprocess.run([CHECK, tmp_path], capture_output=True, text=True, check=False)
    assert done.returncode == (1 if complaint else 0)
    assert complaint in done.stderr
