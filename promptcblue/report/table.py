"""Scores as tables."""

from promptcblue.report.sheet import Sheet
from promptcblue.scoring import Scores
from promptcblue.tasks import all_tasks, tasks_by_name

_METRIC_NAMES = {
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
    "rouge_l": "ROUGE-L",
    "tree_edit_ratio": "tree edit ratio",
}
_DETAIL_NAMES = {"precision": "P", "recall": "R", "accuracy": "Acc", "rouge_1": "R-1", "rouge_2": "R-2"}


def score_sheet(scores: Scores, details: bool = False) -> Sheet:
    shown = _DETAIL_NAMES if details else {}
    sheet = Sheet(["Task", "Metric"], ["Score", "Rows", "Unparsed", *shown.values()])
    for name, task in scores.tasks.items():
        extra = [f"{task.details[key]:.2f}" if key in task.details else "" for key in shown]
        sheet.add(name, _METRIC_NAMES[task.metric], f"{task.score:.2f}", str(task.rows), str(task.unparsed), *extra)
    rows, unparsed = _total(scores, "rows"), _total(scores, "unparsed")
    sheet.totals = [["Overall", "mean", f"{scores.overall:.2f}", str(rows), str(unparsed)]]
    sheet.notes = [*_notes(scores), f"Signature: {scores.signature}"]
    return sheet


def before_and_after_sheet(before: Scores, after: Scores) -> Sheet:
    sheet = Sheet(["Task", "Metric"], ["Before", "After"])
    for name, task in after.tasks.items():
        sheet.add(name, _METRIC_NAMES[task.metric], f"{before.tasks[name].score:.2f}", f"{task.score:.2f}")
    sheet.totals = [["Overall", "mean", f"{before.overall:.2f}", f"{after.overall:.2f}"]]
    for count in ("unparsed", "cut_off"):
        label, counts = count.replace("_", " ").capitalize(), (str(_total(each, count)) for each in (before, after))
        sheet.totals.append([label, f"of {_total(after, 'rows')} rows", *counts])
    return sheet


def _notes(scores: Scores) -> list[str]:
    count, known = len(scores.tasks.keys() & tasks_by_name().keys()), len(all_tasks())
    covered = f"all {known} tasks" if count == known else f"only the {count} of {known} tasks listed above"
    if own := len(scores.tasks) - count:
        covered = f"the tasks listed above: {own} of your own, and {count} of PromptCBLUE's {known}"
    notes = [f"The overall is the mean of {covered}."]
    if scores.built_here:
        notes.append("These are built rows, not the leaderboard's: their scores do not compare with published ones.")
    if scores.unanswered:
        notes.append(f"In the gold but without predictions, so left out: {', '.join(scores.unanswered)}.")
    if cut_off := _total(scores, "cut_off"):
        notes.append(f"Answers cut off at the length limit: {cut_off}.")
    if looped := _total(scores, "looped"):
        notes.append(f"Answers stopped in a loop: {looped}.")
    if failed := _total(scores, "failed"):
        notes.append(incomplete_note(failed))
    if trimmed := _total(scores, "trimmed"):
        notes.append(f"Prompts trimmed to fit the context: {trimmed}.")
    if scores.parsed_here:
        notes.append(
            "This parser is more lenient than the one behind published figures, which can move a score by many points."
        )
    return notes


def incomplete_note(failed: int) -> str:
    return f"INCOMPLETE: {failed} rows got no answer from the endpoint, and count as wrong. Generate again."


def _total(scores: Scores, count: str) -> int:
    return sum(getattr(task, count) for task in scores.tasks.values())
