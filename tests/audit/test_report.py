import json
import shutil

import pytest
from audit_samples import make_evidence, make_row, rows_with_outliers, store_audit
from hypothesis import given
from hypothesis import strategies as st

from hf_sslre.audit.cleaning import clean_rows
from hf_sslre.audit.report import page as content

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!-- $style =SUM(A1) 😀 "
ROWS = [*rows_with_outliers()[:96], make_row("Zoë", " met ", "<b>Bo</b>", "<i>__proto__", before=MARKUP)]
CORRECTIONS = {(96, "<i>__proto__"): "NA"} | {(index, ROWS[index]["relation"]): "lives_in" for index in range(60)}
FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

spans = st.lists(st.integers(0, 12), min_size=2, max_size=2, unique=True).map(sorted)


@given(st.text(min_size=12, max_size=20), spans, spans)
def test_pieces_rebuild_the_text_and_both_entities(text, head, tail):
    pieces = content.marked_pieces({"text": text, "h": {"pos": head}, "t": {"pos": tail}})
    assert "".join(piece for piece, _ in pieces) == text
    for side, (start, end) in [("h", head), ("t", tail)]:
        assert "".join(piece for piece, role in pieces if side in role) == text[start:end]


def test_a_long_text_is_visibly_shortened_around_its_entities():
    pieces = content.marked_pieces(make_row("Ada", " x" * 9000, "Bo", None))
    assert [len(piece) for piece, _ in pieces] == [3, 405, 2, 1]
    assert "[…]" in pieces[1][0]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    return store_audit(tmp_path_factory.mktemp("report") / "my audit", ROWS, make_evidence(ROWS, CORRECTIONS))


@pytest.fixture
def page(browser, audit):
    """The open report. It must raise no error and ask for nothing but itself."""
    page, faults = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(30_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or faults.append(request.url))
    page.goto((audit / "report.html").as_uri())
    yield page
    page.close()
    assert not faults


def test_overview_and_text_that_stays_text(page):
    assert page.inner_text("h1") == "About 62.9% of the labels look wrong"
    assert page.text_content("#rows td > .sentence >> nth=0") == ROWS[96]["text"]
    assert page.locator("#rows td > .sentence").first.locator("mark").all_inner_texts() == ["Zoë", "<b>Bo</b>"]
    assert page.inner_text("#rows td >> nth=2") == "<i>__proto__"
    assert page.evaluate("window.ran") is None
    page.locator("#map").scroll_into_view_if_needed()
    x, y = page.evaluate("points.findLast((point) => point.entry.flagged).pixel")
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
    assert page.inner_text("#rows summary >> nth=0").startswith("#60 · 4 of 5 nearest rows have the given label, 1 of")
    page.click("#histogram button >> nth=2")
    assert page.inner_text("#range") == "1–36 of 36"


def test_decisions_survive_a_reload_and_reach_the_cleaned_rows(page, audit, tmp_path):
    page.click("#accept-all")
    assert page.inner_text("#progress").startswith("61 decided")
    page.click("#accept-all")
    assert page.is_disabled("#download")
    for key in "asx":
        page.keyboard.press(key)
    page.click("#rows tr >> nth=3 >> text=Accept")
    page.select_option("#rows select >> nth=4", "works_for")
    page.select_option("#rows select >> nth=5", "Remove the label")
    page.reload()
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "decisions.json")
    assert page.inner_text("#command").startswith("hf-sslre clean 'my audit' --decisions")
    assert len(json.loads((tmp_path / "decisions.json").read_text())["decisions"]) == 6
    cleaned = [row["relation"] for row in clean_rows(audit, [tmp_path / "decisions.json"])]
    assert cleaned[:5] == ["born_in", "lives_in", "works_for", None, "born_in"]
    assert (len(cleaned), cleaned[-1]) == (96, "NA")


def test_a_large_audit_lists_the_worst_and_says_so(page, tmp_path, monkeypatch):
    for name, limit in [("LISTED", 20), ("LISTED_OF_EACH_LABEL", 1), ("MAPPED", 30)]:
        monkeypatch.setattr(content, name, limit)
    page.goto((store_audit(tmp_path / "audit", ROWS, make_evidence(ROWS, CORRECTIONS)) / "report.html").as_uri())
    assert "the worst 22 of 97 labels, with 21 of the 61 flagged ones" in page.inner_text("#limit")
    assert page.inner_text("#map-note").startswith("a sample of 30")
    assert "62.9%" in page.inner_text("h1")
