import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import KEY, require, suspicious

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>Shop</b>"
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = require(next(filter(None, map(shutil.which, names)), None), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser, server):
    """No test may cause a script error, break the security policy, or reach another host."""
    page, faults = browser.new_page(base_url=server.url), []
    page.on("pageerror", faults.append)
    page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
    page.on("request", lambda r: r.url.startswith((server.url, "data:")) or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


def sign_in(page, key=KEY, where=""):
    page.goto(f"/#{where}")
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def test_nothing_is_shown_without_an_analyst_s_key(page, server):
    for key, words in (("wrong", "not valid"), (server.issue("kiosk", "scorer"), "scorer role")):
        sign_in(page, key)
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.get_by_role("navigation")).to_have_count(0)


def test_every_page_shows_its_figures(page, server, trained):
    server.decide(suspicious("shown", bank="bank-02"))
    sign_in(page)
    main, model = page.get_by_role("main"), trained.run.models["bank-01"]
    expect(main).to_contain_text(f"{server.get('statistics')['decisions']:,} in the store")
    expect(page.locator("canvas")).to_be_visible()
    for name, words in {
        "Search": "shown",
        "Banks": "Owns the model",
        "Privacy": model.record.protection.describe(),
        "Releases": model.version,
        "Training": "Pooled",
    }.items():
        go(page, name)
        expect(main).to_contain_text(words)
    expect(page.locator("canvas")).to_be_visible()
    expect(main).not_to_contain_text("Simulated")


def test_a_payment_arrives_live_and_markup_in_it_stays_text(page, server):
    sign_in(page)
    with page.expect_websocket(lambda socket: "decision" in socket.url):
        go(page, "Live stream")
    fields = dict.fromkeys(("counterparty", "bank", "payment_id", MARKUP), MARKUP)
    server.decide(suspicious("marked", **fields))
    server.ask("POST", "labels", {"id": MARKUP, "label": 1, "note": MARKUP})
    page.get_by_role("cell", name=MARKUP).first.click()
    expect(page.get_by_role("dialog")).to_contain_text(f"marked → {MARKUP}")
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("status")).to_contain_text("identical")
    expect(page.locator("dialog img")).to_have_count(0)
    page.keyboard.press("Escape")
    for name in ("Live stream", "Overview", "Search", "Banks"):
        go(page, name)
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)


def test_an_analyst_works_through_the_queue(page, server):
    second, first = (server.decide(suspicious(f"queued-{n}"))["id"] for n in range(2))
    sign_in(page, server.issue("reviewer", "analyst"), "review")
    case = page.locator(".case")
    expect(case).to_contain_text(first)
    expect(case).to_contain_text("OTP interception")
    page.get_by_label("Note").fill("Customer called")
    page.get_by_role("button", name="Confirm fraud").click()
    expect(case).to_contain_text(second)
    page.get_by_role("button", name="Mark genuine").click()
    expect(page.get_by_role("main")).not_to_contain_text(second)
    (label,) = server.get(f"decisions/{first}")["labels"]
    assert (label["verdict"], label["by"], label["note"]) == (
        "fraud",
        "reviewer",
        "Customer called",
    )
    assert server.get(f"decisions/{second}")["status"] == "genuine"


def test_each_engine_s_form_scores_its_example_and_names_a_bad_field(page):
    sign_in(page, where="engines")
    for name, factor in {
        "Card fraud": "used abroad",
        "Money laundering": "reporting threshold",
        "Unauthorised use": "SIM was changed",
        "Fake transactions": "identity checks",
    }.items():
        page.get_by_role("button", name=name).click()
        page.get_by_role("button", name="Score payment").click()
        expect(page.locator(".case")).to_contain_text(factor)
    page.get_by_label("Amount").fill("lots")
    page.get_by_role("button", name="Score payment").click()
    expect(page.get_by_role("main")).to_contain_text("Field 'amount' must be a number")


def test_an_engine_file_is_uploaded_backtested_and_shadowed(page, server):
    server.decide(suspicious("tested"))
    sign_in(page, where="releases")
    file = {"name": "mine.toml", "mimeType": "text/plain", "buffer": b'home_country = "DE"'}
    page.locator("input[type=file]").set_input_files(file)
    for button, words in (
        ("Backtest", "As decided"),
        ("Shadow", "In shadow"),
        ("Stop", "Nothing runs in shadow"),
        ("Verify", "Intact"),
    ):
        page.get_by_role("button", name=button).first.click()
        expect(page.get_by_role("main")).to_contain_text(words)


def test_the_api_reference_works_offline(page):
    page.goto("/docs")
    page.get_by_text("/v1/decisions/batch").click()
    expect(page.get_by_text("decided_at").first).to_be_visible()
    expect(page.locator(".errors-wrapper")).to_have_count(0)
