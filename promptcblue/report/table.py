"""Scores as tables for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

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


def print_scores(scores: Scores, details: bool = False) -> None:
    shown = _DETAIL_NAMES if details else {}
    table = make_table(["Task", "Metric"], "Score", "Rows", "Unparsed", *shown.values())
    for name, task in scores.tasks.items():
        extra = [f"{task.details[key]:.2f}" if key in task.details else "" for key in shown]
        table.add_row(name, _METRIC_NAMES[task.metric], f"{task.score:.2f}", str(task.rows), str(task.unparsed), *extra)
    rows, unparsed = _total(scores, "rows"), _total(scores, "unparsed")
    table.add_section()
    table.add_row("Overall", "mean", f"{scores.overall:.2f}", str(rows), str(unparsed), style="bold")
    print_table(table, [*_notes(scores), f"Signature: {scores.signature}"])


def print_before_and_after(before: Scores, after: Scores) -> None:
    table = make_table(["Task", "Metric"], "Before", "After")
    for name, task in after.tasks.items():
        table.add_row(name, _METRIC_NAMES[task.metric], f"{before.tasks[name].score:.2f}", f"{task.score:.2f}")
    table.add_section()
    table.add_row("Overall", "mean", f"{before.overall:.2f}", f"{after.overall:.2f}", style="bold")
    for count in ("unparsed", "cut_off"):
        label = count.replace("_", " ").capitalize()
        table.add_row(label, f"of {_total(after, 'rows')} rows", str(_total(before, count)), str(_total(after, count)))
    print_table(table, [])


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
        notes.append(f"INCOMPLETE: {failed} rows got no answer from the endpoint, and count as wrong. Generate again.")
    if trimmed := _total(scores, "trimmed"):
        notes.append(f"Prompts trimmed to fit the context: {trimmed}.")
    if scores.parsed_here:
        notes.append(
            "This parser is more lenient than the one behind published figures, which can move a score by many points."
        )
    return notes


def _total(scores: Scores, count: str) -> int:
    return sum(getattr(task, count) for task in scores.tasks.values())


def make_table(names: list[str], *figures: str) -> Table:
    table = Table(*names, box=box.HORIZONTALS, pad_edge=False, show_edge=False)
    for heading in figures:
        table.add_column(heading, justify="right")
    return table


def print_table(table: Table, notes: list[str]) -> None:
    # A fixed width, because a narrow terminal or a pipe would otherwise cut digits off.
    console = Console(markup=False, highlight=False, emoji=False, width=120)
    console.print(table)
    console.print("\n" + "\n".join(notes), soft_wrap=True)
