"""The command benchmarks/scale."""

import argparse
import re
import sys

from .build import ROOT, SetupError, build, execute

PURPOSE = "Runs `fanwire bench scale`, and renews the tables and plots of docs/reference/scale.md."
PAGE = ROOT / "docs" / "reference" / "scale.md"


def renew(page: str, output: str) -> str:
    """Each table takes the place of the block that begins with its experiment's name."""
    tables = {table.partition(":")[0]: table.strip() for table in output.split("\n\n")}

    def block(found: re.Match[str]) -> str:
        return f"```text\n{tables[found[1]]}\n```" if found[1] in tables else found[0]

    return re.sub(r"```text\n(\w+):.*?\n```", block, page, flags=re.DOTALL)


def main() -> int:
    parser = argparse.ArgumentParser("benchmarks/scale", description=PURPOSE)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help="(default: all)")
    parser.add_argument("--program", metavar="FILE", help="use this `fanwire`, and build none")
    arguments = parser.parse_args()
    try:
        program = arguments.program or build("fanwire")[0]
        plots = "--plots=docs/reference/plots"
        output = execute(program, "bench", "scale", plots, *arguments.names)
    except (SetupError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(output, end="")
    PAGE.write_text(renew(PAGE.read_text(), output))
    return 0
