"""Real Firefox, through Selenium: Playwright drives only its own build of it."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common.exceptions import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

_TOOLS = Path(__file__).parents[1] / ".tools" / "bin"
# Firefox's own services then look up no host, and use no proxy.
_QUIET = {"network.dns.disabled": True, "network.trr.mode": 5, "network.proxy.type": 0}


class Page:
    """Each step waits for what it needs, as the page draws itself again and again."""

    def __init__(self, driver):
        self.driver = driver

    def until(self, condition, about=""):
        redrawn = [StaleElementReferenceException, ElementClickInterceptedException]
        return WebDriverWait(self.driver, 60, 0.05, redrawn).until(lambda _: condition(), about)

    def shown(self, xpath):
        return [found for found in self.driver.find_elements(By.XPATH, xpath) if found.is_displayed()]

    def see(self, text):
        self.until(lambda: text in self.driver.find_element(By.TAG_NAME, "main").text, f"No {text!r}")

    def press(self, text):
        """A button, a link, or a heading within one."""
        xpath = f'//*[self::button or self::a or self::h3 or self::option][normalize-space() = "{text}"]'
        self.until(lambda: [found.click() for found in self.shown(xpath)[:1]], f"Cannot press {text!r}")

    def field(self, label):
        return self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, f'[aria-label="{label}"]'), label)


@contextmanager
def firefox_page(url):
    """A page that fails its test on an error in a script."""
    browser = shutil.which("firefox-esr") or shutil.which("firefox")
    geckodriver = shutil.which("geckodriver") or shutil.which("geckodriver", path=_TOOLS)
    if not (browser and geckodriver):
        pytest.skip("Firefox or geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = browser, True
    options.add_argument("-headless")
    for name, value in _QUIET.items():
        options.set_preference(name, value)
    faults = []
    # Given both paths, Selenium downloads nothing and reports nothing.
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        driver.script.add_javascript_error_handler(lambda error: faults.append(error.text))
        driver.get(url)
        try:
            yield Page(driver)
        finally:
            assert faults == []
