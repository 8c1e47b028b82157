import pytest

from promptcblue import samples
from tests.support import ROOT, run_python


@pytest.mark.parametrize(("what", "peer"), [("training", "plain-batch-4"), ("generation", "generate-4")])
def test_the_benchmark_prints_a_row_for_us_and_for_the_peer(what, peer):
    arguments = ["--repeats", 1, what, "--model", "tiny", "--rows", 4, "--peers", peer]
    table = run_python("-m", "benchmarks", *arguments, cwd=ROOT).stdout
    assert [line.split(" | ")[0] for line in table.splitlines()[-2:]] == ["| promptcblue", f"| {peer}"]


def test_the_timing_of_commands_prints_a_row_for_each():
    table = run_python(
        "-m", "benchmarks.commands", samples.DEV, "--sizes", 1, "--only", "build", "judge", cwd=ROOT
    ).stdout
    assert [line.split(" | ")[:2] for line in table.splitlines()[-2:]] == [["| `build`", "100"], ["| `judge`", "10"]]
