"""The report in real browsers. Keyboard and storage are tested in Firefox too."""

import json
from pathlib import Path

import numpy as np
import pytest
from audit_samples import SMALL_ROWS, make_evidence, make_row, rows_with_outliers, small_evidence, store_audit

from hf_sslre.audit.cleaning import clean_rows
from hf_sslre.audit.report import page as report
from hf_sslre.review.checked import apply_checked
from hf_sslre.review.estimate import estimate_noise
from hf_sslre.review.sampling import review_rows

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!-- $style =SUM(A1) 😀 "
ROWS = [*rows_with_outliers()[:96], make_row("Zoë", " met ", "<b>Bo</b>", "<i>__proto__", before=MARKUP)]
CORRECTIONS = {(96, "<i>__proto__"): "NA"} | {(index, ROWS[index]["relation"]): "lives_in" for index in range(60)}
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1" / "audit" / "decisions.json"

in_both_browsers = pytest.mark.parametrize("visit", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "my audit"
    return store_audit(folder, ROWS, make_evidence(ROWS, CORRECTIONS), review=12)


@pytest.fixture
def page(visit, audit):
    return visit(audit)


def download(page, path):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    return path


def load(page, *files):
    page.evaluate("document.querySelector('#loaded').textContent = ''")
    page.set_input_files("#files", files)
    page.wait_for_selector("#loaded:not(:empty)")
    return page.inner_text("#loaded")


def outcomes(page, count):
    return [page.inner_text(in_row(number, ".outcome")) for number in range(1, count + 1)]


def in_row(number, selector):
    return f"#rows tr:nth-child({number}) {selector}"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_overview_and_text_that_stays_text(page):
    assert page.inner_text("h1") == "61 of 97 rows are flagged"
    assert "do not tell how many labels are wrong" in page.inner_text("#explanation")
    assert page.text_content("#rows td > .sentence >> nth=0") == ROWS[96]["text"]
    assert page.locator("#rows td > .sentence").first.locator("mark").all_inner_texts() == ["Zoë", "<b>Bo</b>"]
    assert page.inner_text("#rows td >> nth=2") == "<i>__proto__"
    assert page.evaluate("window.ran") is None
    nested = "sentenceNode({text: '😀 a b c', h: [2, 7], t: [4, 5]}).innerHTML"
    assert page.evaluate(nested) == '😀 <mark class="h">a </mark><mark class="ht">b</mark><mark class="h"> c</mark>'
    page.locator("#map").scroll_into_view_if_needed()
    x, y = page.evaluate("points.findLast((point) => point.row.flagged).pixel")
    page.hover("#map", position={"x": x, "y": y})
    assert "flagged" in page.inner_text("#tooltip")


def test_search_filter_sort_and_page(page):
    assert page.inner_text("#range") == "1–50 of 61"
    page.click("#next")
    assert page.inner_text("#range") == "51–61 of 61"
    page.fill("#search", "ADA works")
    assert page.inner_text("#range") == "1–4 of 4"
    page.click("#confusions button:has-text('works_for')")
    assert page.inner_text("#range") == "1–28 of 28"
    page.click("[data-sort=row]")
    page.click("[data-sort=row]")
    assert page.inner_text("#rows summary >> nth=0").startswith("#60 · flagged")
    page.click("#histogram button >> nth=2")
    assert page.inner_text("#range") == "1–36 of 36"


@in_both_browsers
def test_the_queue_by_keyboard_gives_a_sample_and_the_table_does_not(page, audit, tmp_path):
    queue = [json.loads(line) for line in (audit / "review.jsonl").read_text().splitlines()]
    assert page.inner_text("#queue-row > .sentence") == queue[0]["text"]
    press(page, "s", "j", "l", "n", "a", "Enter", "x", "u", "s")
    assert page.inner_text("#queue-place") == "5 of 12 · 3 answered"
    page.click("#accept-all")
    page.reload()
    assert page.inner_text("#queue-place") == "2 of 12 · 3 answered"
    rows = apply_checked(ROWS, download(page, tmp_path / "decisions.json"))
    sample = {
        index: (row["relation"], row["sampling_probability"])
        for index, row in enumerate(rows)
        if "sampling_probability" in row
    }
    answers = [(queue[0], queue[0]["relation"]), (queue[2], "NA"), (queue[3], queue[3]["relation"])]
    assert sample == {row["row"]: (label, row["sampling_probability"]) for row, label in answers}
    assert estimate_noise(rows)["checked_rows"] > 58


def test_the_queue_on_a_phone(visit, audit):
    page = visit(audit, viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
    page.tap("#queue-keep")
    page.tap("#queue-pick")
    page.tap("#picker-labels button:has-text('NA')")
    assert page.inner_text("#queue-place") == "3 of 12 · 2 answered"
    for box in (control.bounding_box() for control in page.locator("#queue-actions button").all()):
        assert box["height"] >= 44 and box["x"] + box["width"] <= 360 and box["y"] + box["height"] <= 640
    assert page.evaluate("[document.documentElement.scrollWidth, byId('rows').scrollWidth].every((it) => it <= 360)")


@in_both_browsers
def test_decisions_survive_a_reload_and_reach_the_cleaned_rows(page, audit, tmp_path):
    page.click(in_row(1, ".score"))
    press(page, "a", "s", "x")
    page.click(in_row(4, "button"))
    for number, choice in [(5, "#picker-labels button:last-child"), (6, "#picker-actions button")]:
        page.click(in_row(number, "[aria-haspopup]"))
        page.click(choice)
    page.reload()
    file = download(page, tmp_path / "decisions.json")
    assert page.inner_text("#command-clean").startswith("hf-sslre clean 'my audit' --decisions")
    assert len(json.loads(file.read_text())["decisions"]) == 6
    cleaned = [row["relation"] for row in clean_rows(audit, [file])]
    assert cleaned[:5] == ["born_in", "lives_in", "works_for", None, "born_in"]
    assert (len(cleaned), cleaned[-1]) == (96, "NA")


@in_both_browsers
def test_a_colleagues_decisions_are_merged_and_conflicts_shown(visit, audit, tmp_path):
    theirs = visit(audit)
    theirs.click(in_row(1, ".score"))
    press(theirs, *"aaaa")
    file = download(theirs, tmp_path / "theirs.json")
    mine = visit(audit)
    mine.click(in_row(1, ".score"))
    press(mine, *"asx")
    assert load(mine, file) == "theirs.json: 1 added, 1 already here, 2 in conflict."
    assert mine.inner_text("#conflict-list .toolbar").split() == [
        "Here:",
        "Kept",
        "as",
        "given",
        "theirs.json:",
        "Now",
        "lives_in",
    ]
    mine.click("#conflict-list button:last-child")
    mine.click("#conflict-list button:first-child")
    assert mine.evaluate("document.querySelector('#conflicts').hidden")
    (tmp_path / "broken.json").write_text("{")
    notes = load(mine, FORMAT_1, tmp_path / "broken.json")
    assert (
        notes
        == "decisions.json was not loaded: it was made for other rows. broken.json was not loaded: it is not JSON."
    )
    mine.reload()
    assert outcomes(mine, 5) == ["Now NA", "Now lives_in", "Row dropped", "Now lives_in", ""]


@pytest.mark.parametrize("stored", [True, False])
def test_decisions_of_format_1_come_back_from_a_file_or_the_browser(stored, visit, tmp_path):
    audit = store_audit(tmp_path / "audit", SMALL_ROWS, small_evidence())
    page = visit(audit)
    if stored:
        page.evaluate(
            "(it) => localStorage.setItem(storageKey, JSON.stringify(it))",
            json.loads(FORMAT_1.read_text())["decisions"],
        )
        page.reload()
    else:
        load(page, FORMAT_1)
    assert clean_rows(audit, [download(page, tmp_path / "new.json")]) == clean_rows(audit, [FORMAT_1])


@in_both_browsers
def test_keys_follow_the_focus_and_typing_a_label_is_no_shortcut(page):
    page.focus(in_row(3, "button"))
    press(page, "Tab", "Tab")
    page.keyboard.type("works_for")
    assert page.inner_text("#progress") == "Nothing decided yet"
    press(page, "Enter", "j", "j", "s", "k", "k", "x", "u")
    assert outcomes(page, 6) == ["", "", "Now works_for", "", "Kept as given", ""]
    assert page.inner_text("#rows .current summary").startswith("#3 ")
    page.dblclick(in_row(1, "button"))
    page.dblclick("#queue-keep")
    assert outcomes(page, 1) == ["Now NA"]
    assert page.inner_text("#queue-place").endswith("· 1 answered")


def test_a_row_with_several_labels_is_one_row(visit, tmp_path):
    rows = [make_row(name, " lives in ", "Corin", ["born_in", "lives_in"]) for name in ("Ada", "Bo", "Cy")]
    corrections = {(index, label): "owns" for index in range(3) for label in ("born_in", "lives_in")}
    audit = store_audit(tmp_path / "audit", rows, make_evidence(rows, corrections))
    page = visit(audit)
    assert (page.inner_text("h1"), page.inner_text("#range")) == ("3 of 3 rows are flagged", "1–3 of 3")
    assert page.inner_text("#rows td >> nth=2").split() == ["born_in", "lives_in"]
    page.click(in_row(1, ".score"))
    press(page, "x", "s", "l")
    page.click("#picker-actions button:has-text('born_in')")
    cleaned = clean_rows(audit, [download(page, tmp_path / "decisions.json")], "relabel")
    assert [row["relation"] for row in cleaned] == [["born_in", "lives_in"], "lives_in"]


def test_a_long_text_can_be_read_and_searched(visit, tmp_path):
    rows = [make_row("Ada", " x" * 3000 + " denied it " + "y " * 3000, "Bo", "born_in"), *SMALL_ROWS]
    page = visit(
        store_audit(tmp_path / "audit", rows, make_evidence(rows, {(0, "born_in"): "NA", (1, "born_in"): "NA"}))
    )
    page.fill("#search", "denied")
    assert page.locator("#rows td > .sentence").all_text_contents() == [rows[0]["text"]]


@in_both_browsers
def test_filters_match_the_table_after_back_and_undo_outlives_them(page):
    page.select_option("#given", "works_for")
    page.goto("about:blank")
    page.go_back()
    shown = 28 if page.evaluate("document.querySelector('#given').value") == "works_for" else 61
    assert page.inner_text("#accept-all") == f"Accept all {shown}"
    page.click("#accept-all")
    page.fill("#search", "Ada")
    assert page.inner_text("#undo") == f"Undo accepting {shown}"
    page.click("#undo")
    assert page.inner_text("#progress") == "Nothing decided yet"


def test_a_large_audit_lists_the_worst_and_every_decided_row(visit, page, tmp_path, monkeypatch):
    page.click("#accept-all")
    file = download(page, tmp_path / "decisions.json")
    for name, limit in [("LISTED", 20), ("LISTED_OF_EACH_LABEL", 1), ("MAPPED", 30)]:
        monkeypatch.setattr(report, name, limit)
    monkeypatch.setattr("hf_sslre.audit.labels.QUEUE_ROWS", 0)
    page = visit(store_audit(tmp_path / "audit", ROWS, make_evidence(ROWS, CORRECTIONS)))
    assert "holds 22 of 97 rows, with 21 of the 61 flagged ones" in page.inner_text("#limit")
    assert page.inner_text("#map-note").startswith("a sample of 30")
    assert page.inner_text("h1") == "61 of 97 rows are flagged"
    load(page, file)
    page.select_option("#status", "decided")
    assert page.inner_text("#range") == "1–50 of 61"
    page.fill("#search", "#58")
    assert page.text_content("#rows .sentence") == ROWS[57]["text"]
    page.click("#rows >> text=Keep")
    assert outcomes(page, 1) == ["Kept as given"]


def test_long_texts_make_the_report_list_fewer_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "TEXT_CHARACTERS", 100_000)
    rows = [make_row("Ada", f" {number}" * 5000, "Bo", "born_in") for number in range(100, 200)]
    audit = store_audit(tmp_path / "audit", rows, make_evidence(rows, {}), review=2)
    assert (audit / "report.html").stat().st_size < 400_000


def test_the_reason_is_the_evidence_that_caused_the_flag(visit, tmp_path):
    by_source = {
        "scores": {"neighbours": np.full(8, 0.8), "entailment": np.full(8, 0.02), "types": np.full(8, np.nan)},
        "reasons": {"neighbours": np.full(8, -1.0), "entailment": np.full(8, 3.0), "types": np.zeros(8)},
    }
    evidence = make_evidence(SMALL_ROWS, {(1, "born_in"): "NA"}, **by_source)
    page = visit(store_audit(tmp_path / "audit", SMALL_ROWS, evidence))
    assert page.inner_text("#rows summary") == "#2 · flagged: the descriptions favour another label"
    assert (
        page.text_content("#rows details p")
        == "Support for born_in: entailment 2% (against it), neighbours 80% (for it)."
    )


def test_right_to_left_labels_keep_their_order_and_rows_the_files_numbers(visit, tmp_path):
    rows = [make_row("עדה", " נולדה ב", "חיפה", "נולד"), make_row("Bo", " and ", "Cy", "עובד")]
    page = visit(store_audit(tmp_path / "audit", rows, make_evidence(rows, {(0, "נולד"): "עובד"}), file_rows=[7, 9]))
    given, suggested = (
        page.locator(f"#confusions bdi:has-text('{label}')").bounding_box() for label in ("נולד", "עובד")
    )
    assert given["x"] < suggested["x"]
    page.fill("#search", "#7")
    assert page.inner_text("#rows summary").startswith("#7 ")


def test_a_checked_sample_gives_the_headline_and_sources_show_their_reliability(visit, tmp_path):
    rows = [row | {"votes": [{"source": f"rule {row['relation']}", "label": row["relation"]}]} for row in ROWS[:96]]
    review = review_rows(rows, [0.1] * 96, 30, None)
    rows = apply_checked(rows, [row | {"relation": row["relation"].replace("works_for", "NA")} for row in review])
    voters = {"rule works_for": {"votes": 32, "accuracy": 0.25, "labels": {}}}
    page = visit(store_audit(tmp_path / "audit", rows, make_evidence(rows, {}, weights={"words": 0.5}, voters=voters)))
    assert page.inner_text("h1") == "About 33.3% of the rows were mislabelled"
    assert page.inner_text("#explanation").startswith("95% interval 2")
    assert page.inner_text("#estimates .bar:has-text('rule works_for') b") == "100%"
    assert [bar.split() for bar in page.locator("#sources .bar").all_inner_texts()] == [
        ["words", "0.50"],
        ["rule", "works_for", "25%", "32", "votes"],
    ]
    page.fill("#search", f"#{review[0]['row'] + 1}")
    assert page.inner_text("#rows .actions") == "Checked"
