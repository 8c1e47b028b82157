import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from promptcblue.cli import main
from promptcblue.errors import InputError
from promptcblue.generation import generate
from promptcblue.report.html import write_report
from promptcblue.settings import GenerateSettings
from tests.support import row, write_rows

SCRIPT = "</script><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
ROWS = [
    row("CMeEE-V2", "疾病实体：急性胃炎", "𠮷患急性胃炎伴腹痛", prediction="疾病实体：胃炎伴", sample_id="病历七"),
    row("MedDG", "多久了？", f"患者：{SCRIPT}", prediction=SCRIPT),
    *(row("KUAKE-IR", "相关", f"查询{n}", prediction="相关" if n % 4 else "不相关") for n in range(40)),
]


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"):
        options.add_argument(flag)
    options.binary_location = shutil.which("chromium") or ""
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def test_the_page_in_a_browser(browser, tmp_path):
    def texts(selector):
        return [each.text for each in browser.find_elements("css selector", selector) if each.is_displayed()]

    def choose(name, value):
        Select(browser.find_element("name", name)).select_by_value(value)

    files = [
        write_rows(tmp_path / "<b>a", ROWS),
        write_rows(tmp_path / "b", [r | {"prediction": r["target"]} for r in ROWS]),
    ]
    browser.get(write_report(files, tmp_path / "r.html").as_uri())
    assert "contains the data's text" in texts(".notice")[0]
    assert texts(".legend .run") == ["<b>a", "b"]
    assert (texts("#count"), len(texts("article"))) == (["42"], 30)
    assert [texts(f"article mark.{kind}") for kind in ("gold", "both", "predicted")] == [["急性"], ["胃炎"], ["伴"]]
    browser.find_element("id", "more").click()
    assert (len(texts("article")), texts("#more")) == (42, [])
    assert texts(".given")[-1] == SCRIPT
    assert browser.title == "promptcblue report"

    choose("kind", "wrong_type")
    assert texts("#count") == ["10"]
    browser.find_element("name", "search").send_keys("查询3")
    assert texts(".source") == ["查询32", "查询36"]
    choose("file", "1")
    assert texts("#count") == ["0"]
    choose("kind", "")
    Select(browser.find_element("name", "task")).select_by_visible_text("MedDG")
    assert texts("#count") == ["0"]

    browser.find_element("id", "language").click()
    assert texts("h2")[0] == "分数"
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    )
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360


def test_the_text_can_be_left_out(tmp_path):
    assert main(["report", str(write_rows(tmp_path / "p", ROWS)), "--no-text", "--out", str(tmp_path / "r")]) == 0
    page = (tmp_path / "r").read_text(encoding="utf-8")
    assert "Boundary error" in page
    assert not re.search("胃炎|多久|查询|病历七|onerror", page)


def test_curves_come_from_the_run_that_made_the_predictions(tiny_run, tmp_path):
    out = generate(GenerateSettings(run=tiny_run, out=tmp_path / "p"))
    pages = [write_report([out], tmp_path / "r", runs=runs).read_text(encoding="utf-8") for runs in ([], [tiny_run])]
    assert ["<polyline" in page for page in pages] == [False, True]
    with pytest.raises(InputError, match="also the input"):
        write_report([out], out)


def test_rows_and_a_structured_file_stand_side_by_side(tmp_path):
    rows, structured = write_rows(tmp_path / "rows", ROWS), tmp_path / "structured"
    assert main(["parse", str(rows), "--out", str(structured)]) == 0
    assert "查询7" in write_report([structured, rows], tmp_path / "r", gold=structured).read_text(encoding="utf-8")
