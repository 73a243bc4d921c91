"""A headless Chromium that can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 180_000  # includes the kernel's import of torch on a slow machine
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def launch_chromium():
    """Yield a headless Chromium that resolves no host name."""
    executable = shutil.which("chromium")
    assert executable, "The browser tests need `chromium` on PATH."
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def open_page(browser, url, height=760):
    """Yield a page at `url`. On exit, assert that it made no request to another host."""
    with browser.new_context(viewport={"width": 1200, "height": height}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        request_urls = []
        page.on("request", lambda request: request_urls.append(request.url))
        messages = []
        page.on("console", lambda message: messages.append(message.text))
        page.goto(url, wait_until="commit")
        yield page
        assert [url for url in request_urls if not url.startswith(("http://127.0.0.1:", "blob:", "data:"))] == []
        assert [message for message in messages if "Content Security Policy" in message] == []
