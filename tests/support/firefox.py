"""Drive Firefox through Marionette, with the few of Playwright's calls that the tests of both browsers share."""

import contextlib
import json

from tests.support.running import free_port, tool, wait_until

# Marionette's own preferences switch off updates and telemetry. Without DNS, nothing else gets out either.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}


@contextlib.contextmanager
def opened_in_firefox(path, downloads):
    from marionette_driver.marionette import Marionette

    driver = Marionette(
        bin=tool("firefox-esr"),
        app="fxdesktop",
        port=free_port(),
        headless=True,
        gecko_log=str(downloads / "firefox.log"),
        prefs=PREFERENCES | {"browser.download.dir": str(downloads)},
    )
    try:
        driver.start_session({"unhandledPromptBehavior": "accept"})
        driver.set_window_rect(width=1440, height=1000)
        page = FirefoxPage(driver, downloads)
        page.goto(path.as_uri())
        yield page
    finally:
        driver.cleanup()


class FirefoxPage:
    def __init__(self, driver, downloads):
        self._driver, self._downloads = driver, downloads
        self.goto, self.go_back, self.go_forward = driver.navigate, driver.go_back, driver.go_forward
        self.reload = driver.refresh

    def _find(self, selector):
        return self._driver.find_element("css selector", selector)

    def evaluate(self, expression):
        return json.loads(self._driver.execute_script(f"return JSON.stringify({expression} ?? null)", sandbox=None))

    def click(self, selector):
        self._find(selector).click()

    def fill(self, selector, text):
        self._find(selector).clear()
        self._find(selector).send_keys(text)

    def select_option(self, selector, value):
        self.click(f"{selector} option[value='{value}']")

    def drag(self, places):
        (x, y), *others = places
        mouse = self._driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y).pointer_down()
        for x, y in others:
            mouse.pointer_move(x, y)
        mouse.pointer_up().perform()

    def saved_edits(self, reader):
        self.fill("#reader", reader)
        self.click("#save-edits")
        path = self._downloads / self._find("#command").text.split()[-1]
        wait_until(lambda: path.exists() and path.read_bytes().endswith(b"}"))
        return path
