"""Open a report as its reader does."""

import contextlib
import subprocess

from tests.support.running import tool

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def opened(path):
    """Yield the page. A script error, or a request for any other file, fails the test."""
    from playwright.sync_api import sync_playwright

    allowed = {False: ("data:", "blob:"), True: ("file:", "blob:")}  # by whether the reader goes there
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=QUIET)
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(allowed[r.is_navigation_request()]) or problems.append(r.url))
        page.goto(path.as_uri())
        yield page
        browser.close()
        assert problems == []


def printed_sheets(page):
    """Return the text of each sheet that the page prints on."""
    text = subprocess.run([tool("pdftotext"), "-layout", "-", "-"], input=page.pdf(format="A4"), capture_output=True)
    return text.stdout.decode().split("\f")[:-1]


def saved_edits(page, folder, reader):
    """Save the page's edits under the name that it gives them, and return that file."""
    page.fill("#reader", reader)
    with page.expect_download() as started:
        page.click("#save-edits")
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path
