"""Inputs that once crashed a reader or were misread, as fuzzing and other ways of saving a file found them."""

import pytest

from promptcblue.errors import InputError
from promptcblue.files.reading import read_text, read_toml
from promptcblue.scoring import score_files
from promptcblue.settings import SubmitSettings
from promptcblue.submission import submit
from tests.native import write_native
from tests.suites.files import reading, write_json, write_tsv
from tests.support import answered, build_rows, of_task, row, write_rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("text", ["Faë Bâvô-Niçsämü\t11\t0\tB\nand\t-\t5\tO\n", "头痛°±×\n", "\x1b[0m≥≤≥≤ 5 µm 头\n"])
def test_text_is_read_as_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_toml_with_any_line_ends(tmp_path):
    (tmp_path / "a").write_bytes(b"a = 1\rb = '''x\r\ny'''\r")
    assert read_toml(tmp_path / "a") == {"a": 1, "b": "x\ny"}


def test_tags_before_a_trailing_tab(tmp_path):
    rows = build_rows(tmp_path / "out", write_tsv(tmp_path / "BC5CDR-disease/dev.tsv", "flu|B|", "spreads|O|"))[1]
    assert rows["dev"][0]["target"] == "flu"


@pytest.mark.parametrize(("item", "score"), [({}, 100), ({"note": "a"}, 0), ({"type": "Normalization"}, 0)])
def test_an_item_that_can_match_nothing_is_named(tmp_path, capsys, item, score):
    answer = [{"entity": "胃炎", "type": "normalization"} | item]
    results = write_json(tmp_path / "results.json", {"CHIP-CDN": [{"answer": answer}]})
    assert score_files(results, write_rows(tmp_path / "gold", [row("CHIP-CDN", "胃炎", "胃炎")])).overall == score
    assert ("CHIP-CDN, entry 1: an item is not" in capsys.readouterr().err) == (not score)


@pytest.fixture
def built(download, tmp_path):
    rows = answered(build_rows(tmp_path / "out", download)[1]["dev"])
    return lambda task: of_task(rows, task)


def test_a_source_id_that_is_a_list(built, tmp_path):
    rows = [fields | {"source_id": [1]} for fields in built("CMeIE-V2")]
    assert score_files(write_rows(tmp_path / "p", rows)).overall == 100


def test_a_gold_offset_that_is_no_number_is_found_again(built, tmp_path):
    rows = built("CMeEE-V2")
    rows[0]["gold"][0]["start_idx"] = []
    assert score_files(write_rows(tmp_path / "p", rows), suite="cblue").overall == 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"records": "A"}, "is not as `promptcblue build` wrote it"),
        ({"fields": {"id": "1", "turns": [["1"]]}}, "is not as `promptcblue build` wrote it"),
        ({"records": 10**30}, "missing or repeated"),
    ],
)
def test_an_edited_native_field(built, tmp_path, change, message):
    rows = built("IMCS-V2-DAC")
    rows[0]["native"] |= change
    with pytest.raises(InputError, match=message):
        submit(SubmitSettings(predictions=write_rows(tmp_path / "p", rows), format="cblue", out=tmp_path / "s"))


def test_a_mention_that_is_a_number(tmp_path):
    span = {"mention": "酒", "start_idx": 0, "end_idx": 1}
    relations = ([{"head": span, "relation": 1, "tail": span | {"mention": mention}}] for mention in ("酒", 1))
    source = write_native(tmp_path, "CMedCausal", "dev", [{"text": "酒", "relation_of_mention": r} for r in relations])
    summary, rows = build_rows(tmp_path / "out", source)
    assert (len(rows["dev"]), list(summary["skipped"])) == (1, ["a record is not in CMedCausal's layout"])


def test_a_passage_that_is_a_list(tmp_path):
    with pytest.raises(InputError, match="not in CMedMRC-answer's layout"):
        build_rows(tmp_path / "out", write_json(tmp_path / "dxyDev.json", reading(["甲。"], (["甲"], "1"))))
