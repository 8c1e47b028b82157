"""Labels and ROUGE of two structured files, on the libraries that the official scorer calls.

It leaves out the set and tree metrics, so it does a little less than the official scorer.
"""

import json
import sys
from pathlib import Path

from rouge_chinese import Rouge
from sklearn.metrics import f1_score
from transformers import BasicTokenizer


def main() -> None:
    predictions, gold = (json.loads(Path(name).read_text(encoding="utf-8")) for name in sys.argv[1:])
    tokenizer = BasicTokenizer()
    for task, entries in gold.items():
        pairs = [(a["answer"], b["answer"]) for a, b in zip(entries, predictions[task], strict=True)]
        if task == "IMCS-V2-MRG":
            pairs = [(text, guess.get(name, "")) for report, guess in pairs for name, text in report.items()]
        if task in ("IMCS-V2-MRG", "MedDG"):
            texts = [
                [" ".join(tokenizer.tokenize(text)) or "无 。" for text in side] for side in zip(*pairs, strict=True)
            ]
            print(task, Rouge().get_scores(texts[1], texts[0], avg=True))
        elif isinstance(pairs[0][0], str):
            print(task, f1_score(*zip(*pairs, strict=True), average="macro"))


if __name__ == "__main__":
    main()
