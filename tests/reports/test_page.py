"""The page in a real browser. What it says is held to what the library does with the flags that it gives."""

import json
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.browser import chromium, emulate, swipe
from kit.mirrors import TAGS, edit_lines, path_of, write_mirror
from kit.reports import TWO_LANGUAGES, make_report, write_pages

import corpora
from corpora.reports import choosing
from corpora.token_files.manifest import read_manifest

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\"><b>$script ${report}</b> &amp; é"


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as session:
        yield session


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    write_mirror(root, TWO_LANGUAGES, size=30)
    make_report(root, root / "page.html", filters="ccnet_perplexity < 300", dedup=True)
    return root


@pytest.fixture
def page(session, mirror):
    emulate(session, width=1280, height=1000)
    visit(session, mirror / "page.html")
    yield session
    assert session.get_log("browser") == []


@pytest.fixture(scope="module")
def demo_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "demo.html"
    corpora.report("redpajama_v2:demo", path, partition="head_middle", workers=1)
    return path


@pytest.fixture
def demo(page, demo_page):
    visit(page, demo_page)
    return page


def visit(page, path, fragment=""):
    page.get("about:blank")
    page.get(path.as_uri() + fragment)


def find(page, selector):
    return page.find_element("css selector", selector)


def flags(page):
    return find(page, "#flags").get_attribute("textContent")


def click(page, *selectors):
    for selector in selectors:
        element = find(page, selector)
        page.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()


def show(page, term):
    click(page, f'#signals [data-term="{term}"]')


def retype(page, side, text):
    find(page, f"#{side}-number").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, text)


def code(page, form):
    click(page, f"#form [value={form}]")
    return flags(page)


def kept_on_page(page):
    """Of all the groups, by their tiles."""
    buttons = page.find_elements("css selector", "#groups button")
    kept = 0
    for button in buttons or [None]:
        if button:
            page.execute_script("arguments[0].click()", button)
        kept += int(find(page, "#totals .card:nth-child(2) small").text.split()[0])
    return kept


def assert_code_keeps_what_the_page_says(page, folder):
    """Run the command in a shell, and the Python as it stands."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    line = code(page, "command") + " --no-tokenizer --workers 1 --overwrite"
    done = subprocess.run(["sh", "-c", line], cwd=folder, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, line + done.stderr
    names = {}
    exec(code(page, "python"), names)
    loaded = sum(len(value) for name, value in names.items() if name.startswith("dataset"))
    assert read_manifest(folder / "build").counts().documents_written == loaded == kept_on_page(page) > 0
    code(page, "flags")


def assert_share_is_true(page, mirror, language="en"):
    words = shlex.split(flags(page))
    filters = [words[index + 1] for index, word in enumerate(words) if word == "--filter"]
    exact = make_report(mirror, mirror / "check.html", filters=filters, dedup="--dedup" in words)["groups"][language]
    share = 100 * exact["documents_kept"] / exact["documents_read"]
    assert float(find(page, "#share").text.removesuffix("%")) == pytest.approx(share, abs=0.051)


def test_dragging_a_threshold_updates_the_share_the_flags_and_the_examples(page, mirror):
    assert flags(page) == "--filter 'ccnet_perplexity < 300' --dedup"
    assert_share_is_true(page, mirror)
    before, plot = find(page, "#share").text, find(page, ".plot")
    actions = webdriver.ActionChains(page, duration=0)
    actions.move_to_element_with_offset(plot, 60, 0).click_and_hold().move_by_offset(150, 0).release().perform()
    limit = float(find(page, "#high-number").get_attribute("value"))
    assert 350 < limit < 450
    assert flags(page) == f"--filter 'ccnet_perplexity < {limit:g}' --dedup"
    assert find(page, "#share").text != before
    assert_share_is_true(page, mirror)
    assert float(find(page, ".kept .score").text) < limit <= float(find(page, ".removed .score").text)
    handle = find(page, "#low-slider")
    actions.move_to_element_with_offset(handle, 10 - handle.size["width"] // 2, 0).click_and_hold()
    actions.move_by_offset(200, 0).release().perform()
    assert " <= ccnet_perplexity < " in flags(page)
    assert_share_is_true(page, mirror)
    find(page, "#reset").click()
    assert (find(page, "#share").text, flags(page)) == (before, "--filter 'ccnet_perplexity < 300' --dedup")


def test_the_keyboard_is_enough(page, mirror):
    webdriver.ActionChains(page).send_keys("/", "word_count", Keys.ENTER, Keys.TAB, Keys.RIGHT * 24).perform()
    assert "--filter 'rps_doc_word_count >= " in flags(page)
    assert_share_is_true(page, mirror)
    webdriver.ActionChains(page).send_keys(Keys.HOME).perform()
    assert "word_count" not in flags(page)
    find(page, "#high-number").send_keys("90.5")
    assert "--filter 'rps_doc_word_count < 90.5'" in flags(page)
    find(page, "#copy").send_keys(Keys.ENTER)
    search = find(page, "#search")
    search.clear()
    search.send_keys(Keys.CONTROL, "v")
    assert search.get_attribute("value") == flags(page)


def test_a_rule_can_be_kept_to_one_language(page, mirror):
    find(page, ".scope").click()
    find(page, "#groups [value=de]").click()
    find(page, "#high-number").send_keys("200")
    find(page, ".scope").click()
    find(page, "#dedup").click()
    assert flags(page) == "--filter 'en: ccnet_perplexity < 300' --filter 'de: ccnet_perplexity < 200'"
    assert_share_is_true(page, mirror, "de")


def test_recipes_and_every_signal_work_without_filters(page, demo, tmp_path):
    find(page, "#recipes [value=gopher]").click()
    assert flags(page) == "--filter gopher"
    exact = make_report(None, tmp_path / "gopher.html", name="demo", filters="gopher")["groups"]["en"]
    assert find(page, "#share").text == f"{exact['documents_kept'] / exact['documents_read']:.1%}"
    texts = page.execute_script(
        """return [...document.querySelectorAll("#signals button")].map((button) => {
            button.click();
            return document.getElementById("signal").innerText;
        })"""
    )
    assert sorted(text.splitlines()[0] for text in texts) == sorted(exact["signals"])
    assert not [text for text in texts if "NaN" in text or "undefined" in text]


def test_a_share_from_a_sample_says_so(page, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "SAMPLE_SIZE", 50)
    make_report(mirror, tmp_path / "page.html", dedup=True)
    page.get((tmp_path / "page.html").as_uri())
    assert find(page, "#basis").text == "exact"
    retype(page, "low", "50")
    assert find(page, "#share").text.startswith("≈")
    assert find(page, "#basis").text.startswith("from a sample of 50, ±")
    assert find(page, "#totals .card:nth-child(2) small").text.endswith("of 50, from a sample of 50")
    assert find(page, ".basis").text == "from a sample of 50"


def test_text_from_the_web_stays_text(page, tmp_path):
    write_mirror(tmp_path, TAGS[1:2])
    fields = dict.fromkeys(("raw_content", "title", "url", "source_domain"), MARKUP)
    for name, change in {"documents": fields, "signals": {"metadata": fields}}.items():
        edit_lines(
            path_of(tmp_path, name),
            lambda lines, change=change: [json.dumps(json.loads(line) | change).encode() + b"\n" for line in lines],
        )
    make_report(tmp_path, tmp_path / "page.html", filters="ccnet_perplexity < 300")
    page.get((tmp_path / "page.html").as_uri())
    for selector in (".title", ".url", ".excerpt", ".domains bdi"):
        assert find(page, selector).get_attribute("textContent") == MARKUP
    assert page.find_elements("css selector", "img, a, link, [src]") == []
    assert page.title == "Filter report: redpajama_v2"


def test_it_fits_a_phone_and_follows_the_colour_scheme(page):
    colours = set()
    for scheme in ("light", "dark"):
        emulate(page, width=360, height=740, scheme=scheme)
        assert page.execute_script(
            "return document.documentElement.scrollWidth <= document.documentElement.clientWidth"
        )
        colours.add(find(page, "body").value_of_css_property("background-color"))
    assert len(colours) == 2


def test_a_control_edits_one_rule(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    retype(demo, "low", "100")
    click(demo, ".scope", "#recipes [value=gopher]")
    retype(demo, "low", "150")
    assert flags(demo) == "--filter gopher --filter 'en: rps_doc_word_count >= 150'"
    assert_code_keeps_what_the_page_says(demo, tmp_path)
    click(demo, "#groups [value=en]", ".another")
    retype(demo, "low", "20")
    click(demo, ".edit")
    find(demo, "#low-slider").send_keys(Keys.RIGHT)
    assert flags(demo) == "--filter gopher --filter 'en: rps_doc_word_count >= 155' --filter 'rps_doc_word_count >= 20'"


def test_recipes_stay_whole_until_they_are_customized(demo):
    click(demo, "#recipes [value=c4]", "#recipes [value=gopher]", "#recipes [value=gopher_card]")
    show(demo, "rps_doc_lorem_ipsum")
    retype(demo, "high", "0.5")
    retype(demo, "high", "")
    click(demo, "#recipes [value=gopher]")
    assert flags(demo) == "--filter c4 --filter gopher_card"
    show(demo, "rps_doc_num_sentences")
    click(demo, "#recipes [value=gopher_card]", ".unpack")
    retype(demo, "low", "5")
    rules = ["rps_doc_num_sentences >= 5", "rps_doc_ldnoobw_words == 0", "rps_doc_lorem_ipsum == 0"]
    assert shlex.split(flags(demo))[1::2] == rules


def test_choices_outlast_a_reload_and_a_reset(page):
    initial = flags(page)
    click(page, "#groups [value=de]", "#recipes [value=c4]", "#dedup", ".scope")
    click(page, ".plot")
    chosen = flags(page), find(page, "#estimate").text, find(page, "#signal h3").text

    def state():
        return flags(page), find(page, "#estimate").text, find(page, "#signal h3").text

    page.refresh()
    assert state() == chosen
    page.get("about:blank")
    page.back()
    assert state() == chosen
    click(page, "#reset")
    assert (flags(page), find(page, "#reset").text) == (initial, "Undo reset")
    click(page, "#reset")
    assert state() == chosen
    click(page, "#reset")
    page.back()
    assert state() == chosen


@pytest.mark.parametrize(
    "change",
    [
        {"recipes": ["nothing"]},
        {"rules": [{"term": "unmeasured", "bounds": []}]},
        {"rules": [{"term": "ccnet_length", "bounds": [{"symbol": ">", "number": "1 or 2"}]}]},
        {"rules": [{"name": "url is null"}]},
        {"dedup": None},
    ],
)
def test_an_address_from_another_report_is_not_applied(page, mirror, change):
    initial = flags(page)
    visit(
        page, mirror / "page.html", "#choices=" + quote(json.dumps({"recipes": [], "rules": [], "dedup": []} | change))
    )
    assert flags(page) == initial
    assert "do not fit this report" in find(page, "#notices").text


def test_the_code_holds_the_drop_list_while_its_filters_are_on(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = write_pages(tmp_path / "it's data/a.jsonl")
    (tmp_path / "it's data/b.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[:20]))
    corpora.dedup("it's data", "near", filters="score > 0.2", workers=1)
    with pytest.warns(corpora.CorporaWarning, match="fewer filters"):
        corpora.report("it's data", "page.html", filters=["score > 0.2", "gopher"], exclude="near", workers=1)
    visit(page, tmp_path / "page.html")
    click(page, "#recipes [value=gopher]")
    assert flags(page) == "--filter 'score > 0.2' --exclude near"
    assert_code_keeps_what_the_page_says(page, tmp_path)
    show(page, "score")
    retype(page, "low", "0.1")
    assert flags(page) == "--filter 'score > 0.1'"
    assert "without the drop list" in find(page, "#basis").text
    assert kept_on_page(page) == sum(row["score"] > 0.1 for row in rows + rows[:20])


def test_the_code_puts_a_rule_on_an_added_column_after_its_step(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pages(tmp_path / "a.jsonl")
    step = 'corpora.Map(lambda row: {"share": len(row["text"]) % 10 / 10}, adds={"share": "float32"})'
    (tmp_path / "mine.py").write_text(f"import corpora\nscore = {step}\n")
    filters = ["score > 0.1 or meta.year == 2000"]
    corpora.report("a.jsonl", "page.html", filters=filters, steps=["mine.py:score", "share > 0.5"], workers=1)
    visit(page, tmp_path / "page.html")
    assert find(page, "#steps h4").text.startswith(filters[0])
    retype(page, "low", "0.3")  # which is above 0.3 as a float32, unless the limit is rounded too
    assert flags(page) == f"--filter '{filters[0]}' --step mine.py:score --step 'share > 0.3'"
    assert_code_keeps_what_the_page_says(page, tmp_path)
    click(page, "#other-rules button")
    assert find(page, "#share").text.startswith("≤")
    assert "later steps have not seen" in find(page, "#basis").text


def test_the_code_gives_each_source_its_own_rules(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pages(tmp_path / "a.jsonl")
    with pytest.warns(corpora.CorporaWarning, match="tail"):
        corpora.report(["a.jsonl", "redpajama_v2:demo"], "page.html", max_documents=1000, workers=1)
    visit(page, tmp_path / "page.html")
    assert find(page, "h1").text == page.title == "Filter report: a.jsonl, redpajama_v2:demo"
    assert "a sample of 121 documents" in find(page, "#selection").text
    assert not find(page, "#dedup").is_displayed()
    retype(page, "low", "40")
    show(page, "score")
    retype(page, "high", "0.6")
    click(page, "#groups [value=en]", "#dedup")
    assert_code_keeps_what_the_page_says(page, tmp_path)


def test_tiles_removals_and_overlap_follow_the_choices(demo, tmp_path):
    def shown():
        return [find(demo, f"#{name}").text for name in ("totals", "removals", "overlap", "estimate")]

    click(demo, "#recipes [value=gopher]", "#dedup")
    tried = shown()
    make_report(None, tmp_path / "exact.html", name="demo", filters="gopher", dedup=True)
    visit(demo, tmp_path / "exact.html")
    assert tried == shown()
    assert all(tried)


def test_duplicates_are_not_offered_without_marks(page, tmp_path):
    write_mirror(tmp_path)
    (tmp_path / "duplicates").rename(tmp_path / "elsewhere")
    make_report(tmp_path, tmp_path / "page.html")
    visit(page, tmp_path / "page.html")
    assert not find(page, "#dedup").is_displayed()
    assert "duplicates" not in find(page, "#totals").text


def test_a_range_cannot_be_turned_upside_down(demo):
    retype(demo, "high", "100")
    retype(demo, "low", "200")
    assert flags(demo) == "--filter 'rps_doc_word_count < 100'"
    assert "must be below" in find(demo, "#problem").text
    find(demo, "#low-slider").send_keys(Keys.RIGHT * 40)
    assert flags(demo) == "--filter '95 <= rps_doc_word_count < 100'"


def test_the_field_reads_what_was_meant_and_steps_by_the_scale(demo):
    term = "rps_doc_frac_unique_words"
    saved = json.loads(find(demo, "#report").get_attribute("textContent"))
    show(demo, term)
    for text, number in {"p30": saved["groups"]["en"]["signals"][term]["quantiles"][30], "0,2": 0.2}.items():
        retype(demo, "low", text)
        assert flags(demo) == f"--filter '{term} >= {number}'"
    find(demo, "#low-number").send_keys(Keys.UP, Keys.UP, Keys.DOWN)
    assert flags(demo) == f"--filter '{term} >= 0.21'"
    for text, problem in {"1,000": "Write 1000 or 1.000", "3 words": "Write a number"}.items():
        click(demo, "h1")
        retype(demo, "low", text)
        assert flags(demo) == f"--filter '{term} >= 0.21'"
        assert problem in find(demo, "#problem").text


def test_a_signal_is_found_by_its_words_and_can_be_required_to_be_null(page, mirror):
    find(page, "#search").send_keys("Word count", Keys.ENTER)
    assert find(page, "#signal h3").text == "rps_doc_word_count"
    find(page, "#search").send_keys(Keys.CONTROL, "a", Keys.NULL, "blocklist", Keys.ENTER)
    click(page, ".is-null")
    assert "--filter 'rps_doc_ut1_blacklist is null'" in flags(page)
    assert_share_is_true(page, mirror)


def test_on_a_phone_a_finger_scrolls_and_the_overlap_keeps_its_names(demo):
    emulate(demo, width=360, height=740)
    click(demo, "#recipes [value=gopher]")
    centre = """arguments[0].scrollIntoView({block: "center"});
        const box = arguments[0].getBoundingClientRect();
        return [box.left + box.width / 2, box.top + box.height / 2]"""
    start = demo.execute_script(centre, find(demo, ".plot"))
    before = demo.execute_script("return scrollY")
    swipe(demo, start, (10, -120))
    assert flags(demo) == "--filter gopher"
    assert demo.execute_script("return scrollY") > before
    table, name = find(demo, "#overlap .scroll"), find(demo, "#overlap tbody th")
    assert demo.execute_script("arguments[0].scrollLeft = 1000; return arguments[0].scrollLeft", table) > 100
    assert name.rect["x"] == pytest.approx(table.rect["x"], abs=3)
    assert name.rect["width"] < 0.6 * table.rect["width"]


def test_a_report_of_a_sample_does_not_claim_to_be_exact_for_the_source(page, tmp_path):
    write_pages(tmp_path / "a.jsonl")
    corpora.report(tmp_path / "a.jsonl", tmp_path / "page.html", max_documents=20, workers=1)
    visit(page, tmp_path / "page.html")
    assert find(page, "#totals .card:nth-child(2) small").text == "20 of 20, exact for the documents read"


def test_infinities_and_columns_named_like_marks_are_judged_as_a_build_judges_them(page, tmp_path):
    loss = [math.inf, math.inf, -math.inf, math.nan, 1.0, 5.0]
    pq.write_table(pa.table({"text": ["a"] * 6, "loss": loss, "has_signals": [0] * 6}), tmp_path / "a.parquet")
    corpora.report(tmp_path / "a.parquet", tmp_path / "page.html", workers=1)
    visit(page, tmp_path / "page.html")
    show(page, "loss")
    retype(page, "low", "2")
    assert (flags(page), kept_on_page(page)) == ("--filter 'loss >= 2'", 3)
