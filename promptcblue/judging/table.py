"""A judgement as a table."""

from statistics import fmean

from promptcblue.judging.run import Judgement
from promptcblue.report.sheet import Sheet


def judgement_sheet(judgement: Judgement) -> Sheet:
    compared = ["People", "Rated by both", "Mean distance", "Pearson", "Spearman"] if judgement.agreement else []
    sheet = Sheet(["Aspect"], ["Rating", *compared])
    for aspect, rating in judgement.ratings.items():
        cells = []
        if own := judgement.agreement.get(aspect):
            correlations = ("" if value is None else f"{value:.3f}" for value in (own.pearson, own.spearman))
            cells = [f"{own.people:.2f}", str(own.answers), f"{own.distance:.2f}", *correlations]
        sheet.add(aspect.capitalize(), f"{rating:.2f}", *cells)
    if judgement.ratings:
        sheet.totals = [["Mean", f"{fmean(judgement.ratings.values()):.2f}"]]
    sheet.notes = [
        f"Ratings are from 1 to 5. {judgement.unreadable} of {judgement.answers} verdicts could not be read, "
        "and are in no mean.",
        "They depend on the judge and on this rubric, so they do not compare with published ones.",
    ]
    if judgement.cut_off:
        sheet.notes.append(f"{judgement.cut_off} answers had been cut off. Generate with a higher --max-new-tokens.")
    return sheet
