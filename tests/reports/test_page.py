"""The page in a real browser. What it says is held to what the library does with the flags that it gives."""

import json
import shlex

import pytest
from kit.browser import chromium, emulate
from kit.mirrors import TAGS, edit_lines, path_of, write_mirror
from kit.reports import TWO_LANGUAGES, make_report

from corpora.reports import choosing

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
    session.get((mirror / "page.html").as_uri())
    yield session
    assert session.get_log("browser") == []


def find(page, selector):
    return page.find_element("css selector", selector)


def flags(page):
    return find(page, "#flags").get_attribute("textContent")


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
    find(page, "#languages [value=de]").click()
    find(page, "#high-number").send_keys("200")
    find(page, ".scope").click()
    find(page, "#dedup").click()
    assert flags(page) == "--filter 'en: ccnet_perplexity < 300' --filter 'de: ccnet_perplexity < 200'"
    assert_share_is_true(page, mirror, "de")


def test_recipes_and_every_signal_work_without_filters(page, tmp_path):
    make_report(None, tmp_path / "demo.html", name="demo")
    page.get((tmp_path / "demo.html").as_uri())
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
    assert find(page, "#share").text.startswith("≈")
    assert find(page, "#basis").text.startswith("from a sample of 50, ±")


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
    assert page.title == "RedPajama-V2 filter report"


def test_it_fits_a_phone_and_follows_the_colour_scheme(page):
    colours = set()
    for scheme in ("light", "dark"):
        emulate(page, width=360, height=740, scheme=scheme)
        assert page.execute_script(
            "return document.documentElement.scrollWidth <= document.documentElement.clientWidth"
        )
        colours.add(find(page, "body").value_of_css_property("background-color"))
    assert len(colours) == 2
