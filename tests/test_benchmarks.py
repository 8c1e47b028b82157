import pytest

from tests.support import ROOT, run_python


@pytest.mark.parametrize(("what", "peer"), [("training", "plain-batch-4"), ("generation", "generate-4")])
def test_the_benchmark_prints_a_row_for_us_and_for_the_peer(what, peer):
    arguments = ["--repeats", 1, what, "--model", "tiny", "--rows", 4, "--peers", peer]
    table = run_python("-m", "benchmarks", *arguments, cwd=ROOT).stdout
    assert [line.split(" | ")[0] for line in table.splitlines()[-2:]] == ["| promptcblue", f"| {peer}"]
