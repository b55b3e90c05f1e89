"""Browsers for the report's tests. Each starts once, and only if a test asks for it."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS.split())


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Playwright drives only its own build of Firefox, so Selenium drives the stock one."""
    binary, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and driver):
        pytest.skip("firefox or geckodriver is not on PATH")
    webdriver, downloads = pytest.importorskip("selenium.webdriver"), tmp_path_factory.mktemp("downloads")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as session:
        yield FirefoxPage(session, downloads)


@pytest.fixture
def visit(request):
    """Opens a report with empty storage. In Chromium it must raise no error and ask for nothing but itself."""
    name = getattr(request, "param", "chromium")
    browser, pages, faults = request.getfixturevalue(name), [], []

    def open_page(folder, **options):
        address = (folder / "report.html").as_uri()
        if name == "firefox":
            browser.goto(address)
            browser.evaluate("localStorage.clear()")
            browser.reload()
            return browser
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url == address or faults.append(sent.url))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


class FirefoxPage:
    """The few calls of Playwright's `Page` that the shared tests make, for plain CSS selectors."""

    def __init__(self, session, downloads):
        from selenium.webdriver import ActionChains, Keys
        from selenium.webdriver.support.ui import WebDriverWait

        self._session, self._downloads = session, downloads
        self._actions, self._wait = lambda: ActionChains(session, 0), WebDriverWait(session, 30, 0.05)
        self.goto, self.reload, self.go_back = session.get, session.refresh, session.back
        self.keyboard = SimpleNamespace(
            type=lambda text: self._actions().send_keys(text).perform(),
            press=lambda key: self.keyboard.type(key if len(key) == 1 else getattr(Keys, key.upper())),
        )

    def _find(self, selector, script=""):
        node = self._session.find_element("css selector", selector)
        self._session.execute_script(script, node)
        return node

    def _in_view(self, selector):
        return self._find(selector, "arguments[0].scrollIntoView({block: 'nearest'})")

    def evaluate(self, expression):
        return self._session.execute_script(f"return {expression}")

    def wait_for_selector(self, selector):
        self._wait.until(lambda _: self._find(selector))

    def inner_text(self, selector):
        return self._find(selector).get_property("innerText")

    def click(self, selector):
        self._in_view(selector).click()

    def dblclick(self, selector):
        self._actions().double_click(self._in_view(selector)).perform()

    def focus(self, selector):
        self._find(selector, "arguments[0].focus()")

    def fill(self, selector, text):
        self._in_view(selector).send_keys(text)

    def select_option(self, selector, value):
        self._in_view(selector).find_element("css selector", f"[value='{value}']").click()

    def set_input_files(self, selector, files):
        self._find(selector).send_keys("\n".join(map(str, files)))

    @contextmanager
    def expect_download(self):
        file = self._downloads / "decisions.json"
        yield SimpleNamespace(value=SimpleNamespace(save_as=file.rename))
        self._wait.until(lambda _: list(self._downloads.iterdir()) == [file] and file.stat().st_size)
