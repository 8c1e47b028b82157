import fnmatch
import os
import shutil
from types import SimpleNamespace

import pytest
import torch

from promptcblue.converting import convert, source
from promptcblue.errors import InputError
from tests.converting import originals

SHARD = "pytorch_model-00002-of-00002.bin"
HEAD = "transformer.output_layer.weight"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def old(tmp_path):
    return originals.chatglm(tmp_path / "old")


def assert_refused(old, message, **options):
    with pytest.raises(InputError, match=message):
        convert(old.folder, old.folder.with_name("new"), **options)
    assert list(old.folder.parent.iterdir()) == [old.folder]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantization_bit": 4}, "already quantised"),
        ({"quantization_config": {"load_in_4bit": True}}, "already quantised"),
        ({"model_type": "llama"}, "as it is"),
        ({"position_encoding_2d": True}, "first ChatGLM-6B"),
        ({"padded_vocab_size": 151_552}, "GLM-4"),
        ({"pre_seq_len": 128}, "P-tuning"),
        ({"rmsnorm": False}, "changed architecture"),
        ({"num_layers": "2"}, "num_layers must be"),
        ({"rope_ratio": None}, "rope_ratio must be"),
        ({"num_layers": 3}, "lacks weights"),
        ({"num_layers": 1}, "has no place"),
        ({"multi_query_group_num": 1}, "calls for"),
        ({"padded_vocab_size": 300}, "the model only 300"),
        ({"_name_or_path": ""}, "--chat or --no-chat"),
    ],
)
def test_bad_settings(old, settings, message):
    old.configure(**settings)
    assert_refused(old, message)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", b"[]", "expected a JSON object"),
        ("tokenizer.model", None, "has no tokenizer.model"),
        ("tokenizer.model", LFS_POINTER, "not a sentencepiece model"),
        ("tokenizer.model", b"", "not a sentencepiece model"),
        ("added_tokens.json", b'{"<drug>": 639}', "cannot keep its id"),
        ("pytorch_model.bin.index.json", None, "has no weights"),
        ("pytorch_model.bin.index.json", b'{"weight_map": {"a": "../a.bin"}}', "files in this folder"),
        (SHARD, None, SHARD),
        (SHARD, LFS_POINTER, "git lfs pull"),
        (SHARD, b"", "Download it again"),
        ("model.safetensors", LFS_POINTER, "git lfs pull"),
    ],
)
def test_missing_and_damaged_files(old, file, content, message):
    if content is None:
        (old.folder / file).unlink()
    else:
        (old.folder / file).write_bytes(content)
    assert_refused(old, message)


def test_a_shard_cut_short(old):
    os.truncate(old.folder / SHARD, 20_000)
    assert_refused(old, "cut short")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model_type": "unigram"}, "not a BPE"), ({"treat_whitespace_as_suffix": True}, "differently")],
)
def test_other_kinds_of_tokenizer(old, options, message):
    (old.folder / "tokenizer.model").write_bytes(originals.train_pieces(**options))
    assert_refused(old, message)


def test_quantised_tensors(old):
    old.weights[HEAD] = old.weights[HEAD].to(torch.int8)
    old.write_weights()
    assert_refused(old, "already quantised")


def test_pickled_code_is_not_run(old):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(old.folder.with_name("ran")),)

    torch.save({HEAD: MakesFolder()}, old.folder / SHARD)
    assert_refused(old, "never run")


def test_a_doubtful_family_must_be_named(old):
    (old.folder / "tokenization_chatglm.py").unlink()
    old.configure(_name_or_path="")
    assert_refused(old, "--family chatglm2 or chatglm3")
    assert_refused(old, "cannot be of --family baichuan", family="baichuan")
    new = convert(old.folder, old.folder.with_name("new"), family="chatglm3", chat=True)
    assert "<|assistant|>" in (new / "chat_template.jinja").read_text()


def test_a_full_disk(old, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    assert_refused(old, "more room")


def test_nothing_is_overwritten(old):
    with pytest.raises(InputError, match="never overwritten"):
        convert(old.folder, old.folder)


def test_a_mistyped_folder(tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        convert(tmp_path / "absent", tmp_path / "new")


def test_an_index_without_its_shards_yields_to_the_other_format(old, tmp_path):
    old.write_json("model.safetensors.index.json", {"weight_map": {HEAD: "absent.safetensors"}})
    assert convert(old.folder, tmp_path / "new").is_dir()


def test_only_one_format_is_fetched_from_the_hub(old, tmp_path, monkeypatch):
    old.write_weights("safetensors")
    (cache := tmp_path / "cache").mkdir()

    def download(name, allow_patterns):
        for path in old.folder.iterdir():
            if any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setattr(source, "snapshot_download", download)
    assert convert("THUDM/chatglm3-6b", tmp_path / "new").is_dir()
    assert not list(cache.glob("*.bin"))


def test_an_unreachable_hub(tmp_path, monkeypatch):
    def download(name, allow_patterns):
        raise ConnectionError("no route")

    monkeypatch.setattr(source, "snapshot_download", download)
    with pytest.raises(InputError, match=r"no route.*HF_ENDPOINT"):
        convert("THUDM/chatglm3-6b", tmp_path / "new")
