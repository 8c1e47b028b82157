import csv
import io

from promptcblue.report.sheet import Sheet, as_csv, as_latex, as_markdown

SHEET = Sheet(["Name"], ["Score"], [["=1+1|<b>\n50%_", "-1.50"], ["@a", "+0.25"]], [["All"]], ["A note."])


def test_text_stays_text_in_every_form():
    assert list(csv.reader(io.StringIO(as_csv(SHEET))))[1:] == [
        ["'=1+1|<b> 50%_", "-1.50"],
        ["'@a", "+0.25"],
        ["All", ""],
    ]
    assert as_markdown(SHEET).splitlines()[1:3] == ["| --- | ---: |", r"| =1+1\|\<b> 50%\_ | -1.50 |"]
    assert as_latex(SHEET).splitlines()[4] == r"=1+1$|$$<$b$>$ 50\%\_ & -1.50 \\"
