import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_chinese import Rouge
from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer
from transformers import BasicTokenizer

from promptcblue.metrics import METRICS
from promptcblue.metrics.rouge import rouge_l, rouge_n
from promptcblue.metrics.tokens import tokenize
from promptcblue.metrics.tree import tree_edit_ratio
from promptcblue.postprocess.decision_tree import Node

TEXT = st.text("咳嗽发热无。，？ aAbé1.…”", max_size=30)


@pytest.mark.parametrize("average", ["macro", "weighted"])
@given(pairs=st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([*"abcxy", None])), min_size=1))
def test_label_metrics_equal_scikit_learns_and_unparsed_is_no_class(average, pairs):
    gold, predicted = [label for label, _ in pairs], [label or "?" for _, label in pairs]
    classes = sorted({*gold, *predicted} - {"?"})
    p, r, f1, _ = precision_recall_fscore_support(gold, predicted, labels=classes, average=average, zero_division=0)
    expected = {"score": f1, "precision": p, "recall": r, "accuracy": accuracy_score(gold, predicted)}
    assert METRICS[f"{average}_f1"](pairs) == pytest.approx(expected)


ITEMS = st.frozensets(st.integers(0, 4))


@given(pairs=st.lists(st.tuples(ITEMS, ITEMS | st.none()), min_size=1))
def test_micro_f1_equals_scikit_learns(pairs):
    gold, predicted = (
        MultiLabelBinarizer(classes=range(5)).fit_transform(s or () for s in side) for side in zip(*pairs, strict=True)
    )
    p, r, f1, _ = precision_recall_fscore_support(gold, predicted, average="micro", zero_division=0)
    assert METRICS["micro_f1"](pairs) == pytest.approx({"score": f1, "precision": p, "recall": r})


@given(st.text() | TEXT)
def test_tokens_equal_berts(text):
    assert tokenize(text) == BasicTokenizer().tokenize(text)


def test_tokens_equal_berts_on_every_character():
    text = "a".join(map(chr, range(0x30000)))
    assert tokenize(text) == BasicTokenizer().tokenize(text)


@given(pairs=st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4))
def test_rouge_equals_rouge_chinese(pairs):
    gold, predicted = (
        [" ".join(BasicTokenizer().tokenize(t)) or "无 。" for t in side] for side in zip(*pairs, strict=True)
    )
    theirs = Rouge().get_scores(predicted, gold, avg=True)
    sections = [({"": a}, {"": b}) for a, b in pairs]
    assert list(rouge_l(sections).values()) == pytest.approx([theirs["rouge-l"][key] for key in "fpr"], abs=1e-12)
    assert list(rouge_n(sections).values()) == pytest.approx([theirs["rouge-1"]["f"], theirs["rouge-2"]["f"]])


def test_a_missing_section_follows_the_official_rule_but_an_unparsed_report_earns_nothing():
    gold = {"主诉": "咳嗽", "既往史": "无。"}
    assert rouge_l([(gold, {"主诉": "咳嗽"})])["score"] == pytest.approx(1)
    assert rouge_l([(gold, None)])["score"] == 0
    assert rouge_n([(gold, None)]) == {"rouge_1": 0, "rouge_2": 0}


def test_rouge_takes_very_long_text():
    assert rouge_l([({"": "咳嗽" * 5000}, {"": "咳" * 10_000})])["score"] == pytest.approx(0.5)


def node(role, triples="", logical_rel="null"):
    return Node(role, logical_rel, frozenset(triples))


GOLD = [node("C", "a"), node("D", "bc", "or"), node("D")]  # Three triples in two nodes: size 7.


@pytest.mark.parametrize(
    ("predicted", "distance", "size"),
    [
        (GOLD, 0, 14),
        ([node("C", "a"), node("D", "bx", "and"), node("D")], 3, 14),
        ([node("D")], 2 + 4 + 1, 7),
        ([node("C", "a"), node("D", "bc", "or")], 4 + 1, 14),  # With one child, nothing attaches to the root.
        ([*GOLD, node("D", "x")], 0, 17),
        ([node("C", "a"), node("C", "bc", "or"), node("D", "x"), node("D"), node("D")], 1 + 2 + 1, 17),
        (None, 7, 7),
    ],
)
def test_tree_edit_ratio_on_worked_cases(predicted, distance, size):
    assert tree_edit_ratio([(GOLD, predicted)])["score"] == pytest.approx(1 - distance / size)


def test_a_very_deep_tree_needs_no_recursion():
    deep = [node("C", "a")] * 5000 + [node("D")] * 5001
    assert tree_edit_ratio([(deep, deep)])["score"] == 1
