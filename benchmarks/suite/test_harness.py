"""Selection, statistics, tables, goals and plots, on made-up trials."""

from dataclasses import replace
from pathlib import Path

import pytest

from .build import REFERENCE, ROOT
from .harness import describe, is_sound, main, select, write_section
from .model import Column, Figures, Results
from .report import goal_rows, result_rows, section_text, table
from .workloads import BENCHMARKS, compare, interfaces

CASES = list(compare.BENCHMARK.cases())


def results(**trials: list[Figures | None]) -> Results:
    """Trials of the 1000 B multicast stream, by program."""
    peers = {peer: "fanwire-rust" if peer == "fanwire" else peer for peer in trials}
    return {select(CASES, ["stream", "1000", peers[p]])[0]: runs for p, runs in trials.items()}


def rates(*values: float) -> list[Figures | None]:
    return [{"per_second": value} for value in values]


def test_every_benchmark_has_its_command() -> None:
    commands = {(ROOT / "benchmarks" / name).resolve(strict=True) for name in BENCHMARKS}
    assert commands == {ROOT / "benchmarks" / "run"}


def test_words_of_one_position_are_alternatives() -> None:
    chosen = select(CASES, ["ping", "fanwire-rust", "udp"])
    assert list(map(describe, chosen)) == ["ping 256 fanwire-rust spin", "ping 256 udp spin"]
    with pytest.raises(ValueError, match="no case has all"):
        select(CASES, ["ping", "1000"])


def test_a_table_has_medians_ranges_ratios_and_failures() -> None:
    measured = results(fanwire=rates(3e6, 1e6, 8e6), aeron=[*rates(2e6), None])
    assert table(result_rows(compare.STREAM, measured)).splitlines() == [
        "| Size | Program | Messages a second | ÷ Aeron | Notes |",
        "| --- | --- | --- | --- | --- |",
        "| 1000 B | Fanwire from Rust | 3 M (1 M–8 M) | 1.5 |  |",
        "| 1000 B | Aeron | 2 M |  | 1 of 2 runs failed |",
    ]


def test_a_column_can_follow_the_median_trial_of_another_figure() -> None:
    measured = results(fanwire=[{"a": 2, "b": 9}, {"a": 3, "b": 5}, {"a": 1, "b": 1}])
    [case], column = measured, Column("", "b")
    assert column.value(case, measured) == 5
    assert replace(column, at_median_of="a").value(case, measured) == 9


@pytest.mark.parametrize(("rate", "verdict"), [(170, "yes"), (169, "**no**")])
def test_a_goal_is_judged_by_its_bound(rate: float, verdict: str) -> None:
    [row] = goal_rows(compare.STREAM, results(fanwire=rates(rate), aeron=rates(100)))
    assert row["Met"] == verdict


def test_every_goal_applies_to_some_case() -> None:
    for section in compare.BENCHMARK.sections:
        for goal in section.goals:
            assert any(case.has(goal.words) for case in section.cases), goal.words


def test_a_ratio_is_to_the_baseline_with_the_same_pinning() -> None:
    p50 = {
        "pinned udp": 20,
        "pinned fanwire-rust thread": 30,
        "unpinned udp": 40,
        "unpinned fanwire-rust thread": 50,
        "unpinned request": 55,
    }
    measured: Results = {
        select(CASES, ["default-ping", *words.split()])[0]: [{"p50_us": value}]
        for words, value in p50.items()
    }
    rows = goal_rows(compare.DEFAULT_PING, measured)
    assert [row["Measured"] for row in rows] == ["1.5", "1.25", "1.1"]


def test_interfaces_are_columns_and_the_worst_ratio_comes_first() -> None:
    stream = interfaces.BENCHMARK.given({"size": 5000}).sections[0]
    cases = select(stream.cases, ["tcp", "spin", "rust", "c", "java", "python"])
    measured: Results = dict(zip(cases, [rates(8), rates(6), rates(2), [None]], strict=True))
    lines = section_text(stream, measured).splitlines()
    assert lines[0] == "| Transport | Size | Mode | Rust | C | Java | Notes |"
    assert lines[2] == "| tcp | 5000 B | spinning | 8 | 6 | 2 | Python: 1 of 1 runs failed |"
    assert lines[-2:] == [
        "| tcp | 5000 B | spinning | Java | 0.25 |",
        "| tcp | 5000 B | spinning | C | 0.75 |",
    ]


def test_only_the_usual_work_is_written(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("sys.argv", ["interfaces", "--write", "--list"])
    assert main("interfaces") == 0
    monkeypatch.setattr("sys.argv", ["interfaces", "--write", "--list", "--size=5000"])
    with pytest.raises(SystemExit):
        main("interfaces")


def test_only_a_baseline_may_lose_messages_and_no_trial_may_fail() -> None:
    assert is_sound(results(fanwire=[{"missing": 0}], udp=[{"missing": 1}]))
    assert not is_sound(results(fanwire=[{"missing": 1}]))
    assert not is_sound(results(udp=[None]))


def test_a_section_is_written_between_its_marks(tmp_path: Path) -> None:
    page = tmp_path / "performance.md"
    page.write_text((REFERENCE / page.name).read_text())
    (tmp_path / "plots").mkdir()
    write_section(page, compare.STREAM, results(fanwire=rates(1234)), "TABLE")
    assert "(plots/stream.svg)\n\nTABLE\n\n<!-- end -->" in page.read_text()
    assert ">1,234<" in (tmp_path / "plots" / "stream.svg").read_text()
