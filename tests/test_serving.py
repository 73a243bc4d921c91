"""The server of `fitgan app`. Its pages hold a plain label, so no kernel imports torch."""

import os
import subprocess
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from browsing import launch_chromium, open_page

from fitgan.widgets.serving import Server

LABEL_JOB = ("ipywidgets", "Label", ["Example label"], "Test")


def wait_until(condition, timeout_seconds=45):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s."
        time.sleep(0.1)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def count_kernels(server):
    return sum(map(is_running, psutil.Process(server.process.pid).children()))


def send_get(port, path):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    return connection.getresponse()


def test_server_requires_token_and_opens_browser_with_single_use_code(tmp_path, monkeypatch, capsys):
    browser_path = tmp_path / "browser"
    browser_path.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/partial && mv {tmp_path}/partial {tmp_path}/url\n')
    browser_path.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser_path))
    with Server("os", "listdir", ["no such directory"], "Test") as server:
        token = server.url.partition("token=")[2]
        assert token not in " ".join(server.process.args)
        assert send_get(server.port, "/").status == send_get(server.port, "/?token=wrong").status == 302
        assert send_get(server.port, f"/voila/files/voila.json?token={token}").status == 403
        page = send_get(server.port, f"/?token={token}").read().decode()
        assert "no such directory" in page and "import load_widget" not in page

        server.open_browser()
        assert server.url in capsys.readouterr().out
        wait_until((tmp_path / "url").exists)
        url = (tmp_path / "url").read_text().strip()
        assert url.startswith(f"http://127.0.0.1:{server.port}/") and token not in url
        responses = [send_get(server.port, path) for path in ("/open/wrong", urlsplit(url).path, urlsplit(url).path)]
        assert ["username" in response.getheader("Set-Cookie", "") for response in responses] == [False, True, False]


@pytest.mark.browser
def test_reloads_leave_one_kernel_under_jupyterhub_prefix(monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/ada/")
    with Server(*LABEL_JOB) as server, launch_chromium() as browser:
        assert server.url.startswith(f"/user/ada/proxy/absolute/{server.port}/")
        url = f"http://127.0.0.1:{server.port}{server.url}"
        with open_page(browser, url) as page:
            label = page.locator(".widget-label")
            label.wait_for()
            page.reload(wait_until="commit")  # leaves a displayed page
            page.goto(url, wait_until="domcontentloaded")  # leaves while the kernel starts
            page.goto(url, wait_until="commit")  # leaves before Voilà's scripts have connected
            label.wait_for()
            wait_until(lambda: count_kernels(server) == 1, 15)
            page.goto("about:blank")
            wait_until(lambda: count_kernels(server) == 0, 15)


def test_server_and_kernel_end_when_parent_is_killed(tmp_path):
    code = f"from fitgan.widgets.serving import Server; print(Server(*{LABEL_JOB}).url, flush=True); input()"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **options) as parent:
        url = urlsplit(parent.stdout.readline().strip())
        send_get(url.port, f"/?{url.query}").read()
        descendants = psutil.Process(parent.pid).children(recursive=True)
        assert len(descendants) == 2 and list(tmp_path.glob("fitgan-*"))
        parent.kill()
        wait_until(lambda: not any(map(is_running, descendants)))
    assert not list(tmp_path.glob("fitgan-*"))
