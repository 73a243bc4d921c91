"""The widgets in a real headless Chromium, in JupyterLab and as served pages."""

import json
import os
import re
import secrets
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import nbformat
import numpy as np
import psutil
import pytest
from browsing import launch_chromium, open_page
from PIL import Image
from playwright.sync_api import expect

import fitgan
from fitgan.data.catalog import open_catalog
from fitgan.display import to_image

pytestmark = pytest.mark.browser

LATENCY_SCRIPT = """selector => {
    window.delays = [];
    let pressed;
    addEventListener("keydown", event => pressed = event.timeStamp, true);
    document.querySelector(selector).addEventListener("load", () => delays.push(performance.now() - pressed));
}"""


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@contextmanager
def run_module(command, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def list_kernels(process):
    kernels = []
    for child in psutil.Process(process.pid).children(recursive=True):
        if child.status() != psutil.STATUS_ZOMBIE and "ipykernel_launcher" in child.cmdline():
            kernels.append(child)
    return sorted(kernels, key=psutil.Process.create_time)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    token = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    jupyter_directories = {f"JUPYTER_{name}_DIR": str(root / f".{name}") for name in ("CONFIG", "DATA", "RUNTIME")}
    command = [
        *("jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"),
        *("--expose-app-in-browser", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    environment = os.environ | jupyter_directories | {"JUPYTER_TOKEN": token}
    with (root / ".log").open("w") as log, run_module(command, cwd=root, env=environment, stderr=log) as process:
        while "is running at" not in (root / ".log").read_text():
            assert process.poll() is None, (root / ".log").read_text()
            time.sleep(0.1)
        yield SimpleNamespace(root=root, process=process, url=f"http://127.0.0.1:{port}/doc/tree/{{}}?token={token}")


@contextmanager
def open_in_jupyterlab(request, browser, code):
    lab = request.getfixturevalue("lab")
    name = f"{secrets.token_hex(4)}.ipynb"
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=metadata), lab.root / name
    )
    with open_page(browser, lab.url.format(name), height=1000) as page:
        context = "window.jupyterapp?.shell.currentWidget?.sessionContext"

        def run_cells():
            page.wait_for_function(f"{context}?.kernelDisplayStatus === 'idle'")
            page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            page.locator(".fg-page").wait_for()

        def restart_widget():
            page.get_by_role("button", name="Ok", exact=True).click()  # "The kernel appears to have died"
            page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
            run_cells()

        run_cells()
        yield SimpleNamespace(page=page, kernel=list_kernels(lab.process)[-1], recover=restart_widget)
        page.evaluate(f"{context}.shutdown()")


@contextmanager
def open_served_page(browser, arguments):
    with run_module(["fitgan", "app", *arguments, "--no-browser", "--json"], stdout=subprocess.PIPE) as process:
        with open_page(browser, json.loads(process.stdout.readline())["url"]) as page:
            page.locator(".fg-page").wait_for()
            assert "import" not in page.locator("body").inner_text()
            yield SimpleNamespace(page=page, kernel=list_kernels(process)[-1], recover=page.reload)
        descendants = psutil.Process(process.pid).children(recursive=True)
    assert psutil.wait_procs(descendants, timeout=60)[1] == []


@pytest.fixture(params=["jupyterlab", "served"])
def open_widget(request, browser):
    """Return a function that opens a widget from notebook code or from the arguments of `fitgan app`."""
    if request.param == "served":
        return lambda code, *arguments: open_served_page(browser, arguments)
    return lambda code, *arguments: open_in_jupyterlab(request, browser, code)


def read_pixels(image):
    script = """async image => {
        await image.decode();
        const context = new OffscreenCanvas(32, 32).getContext("2d");
        context.drawImage(image, 0, 0, 32, 32);
        return [...context.getImageData(0, 0, 32, 32).data];
    }"""
    return np.reshape(image.evaluate(script), (32, 32, 4))[..., 0]


def print_latency(page, name):
    print(f"\n{name}: median {statistics.median(page.evaluate('delays')):.0f} ms in the page")


def list_unnamed_controls(page):
    snapshot = page.locator(".fg-page").aria_snapshot()
    return re.findall(r"^ *- (?:button|slider|spinbutton|textbox)(?::.*| \[.*)?$", snapshot, re.MULTILINE)


def test_slider_applies_input_in_order_and_reports_kernel_state(open_widget):
    sent_frames = []
    with open_widget("from fitgan.widgets.slider import FitSlider\nFitSlider('trousers')", "slider", "trousers") as app:
        page = app.page
        slider = page.get_by_role("slider", name="Fit")
        caption, image, activity = map(page.locator, (".fg-caption", ".fg-frame img", ".fg-activity"))
        page.get_by_role("button", name="bodycon", exact=True).click()
        expect(caption).to_contain_text("bodycon,")
        tightest_pixels = read_pixels(image)
        page.evaluate(LATENCY_SCRIPT, ".fg-frame img")
        for step in range(1, 11):
            slider.press("ArrowRight")
            page.wait_for_function(f"delays.length >= {step}")
        print_latency(page, "slider to image")

        session = page.context.new_cdp_session(page)
        session.on("Network.webSocketFrameSent", lambda frame: sent_frames.append(frame))
        session.send("Network.enable")
        track = slider.bounding_box()
        pin_button = page.get_by_role("button", name="Pin to compare")
        with page.expect_download() as download:
            app.kernel.suspend()  # simulates a busy kernel
            try:
                slider.hover()
                page.mouse.down()
                page.mouse.move(track["x"] + track["width"], track["y"] + track["height"] / 2, steps=20)
                page.mouse.up()
                page.get_by_role("button", name="Image", exact=True).click()
                pin_button.click()
                expect(activity).to_be_visible()
            finally:
                app.kernel.resume()
        pin = page.get_by_role("button", name="Restore")
        expect(pin).to_contain_text("oversized")
        expect(activity).to_be_empty()
        expect(pin_button).to_be_focused()
        assert download.value.suggested_filename.startswith("garment 0 oversized,") and len(sent_frames) == 4
        assert (read_pixels(image) < 200).sum() > (tightest_pixels < 200).sum()

        slider.press("Home")
        expect(caption).to_contain_text("bodycon,")
        pin.click()
        expect(slider).to_have_value("4")
        expect(caption).to_contain_text("oversized,")
        assert list_unnamed_controls(page) == []

        app.kernel.kill()
        expect(page.locator(".fg-alert")).to_contain_text("The kernel has ended")
        expect(pin_button).to_be_disabled()


def test_refit_uploads_in_chunks_corrects_mask_and_reports_stopped_server(browser, tmp_path):
    photo = to_image(open_catalog("trousers", where=["fit=skinny", "split=test"]).original(0))
    photo.resize((2000, 2000), Image.Resampling.BICUBIC).convert("RGB").save(tmp_path / "large.bmp")  # 12 MB
    (tmp_path / "<img src=x>.jpg").write_text("invalid")
    with fitgan.app.refit("trousers", no_browser=True) as server, open_page(browser, server.url) as page:
        alert, before, after = map(page.locator, (".fg-alert", ".fg-before img", ".fg-after"))
        upload = page.get_by_label("Upload a photo")
        expect(after).to_be_visible()
        upload.set_input_files(tmp_path / "<img src=x>.jpg")
        expect(alert).to_contain_text("<img src=x>.jpg: Cannot read")
        expect(after).to_be_hidden()
        upload.set_input_files(tmp_path / "large.bmp")
        expect(before).to_have_js_property("naturalWidth", 640)
        expect(alert).to_be_hidden()
        page.get_by_role("button", name="oversized").click()
        expect(page.locator(".fg-caption").last).to_contain_text("Afteroversized,")
        assert (read_pixels(after) < 200).sum() > 1.1 * (read_pixels(before) < 200).sum()
        page.get_by_role("slider", name="Divider").press("End")
        expect(page.locator(".fg-before")).to_have_css(
            "clip-path", re.compile(r"^inset\(0px 0(%|px) 0px 0px\)|^inset\(0px\)")
        )
        assert list_unnamed_controls(page) == []

        page.get_by_role("button", name="Show and correct").click()
        frame = page.locator(".fg-mask").bounding_box()
        side = min(frame["width"], frame["height"])
        page.mouse.move(frame["x"] + frame["width"] / 2 - 0.4 * side, frame["y"] + frame["height"] / 2 - 0.3 * side)
        page.mouse.down()
        page.mouse.move(frame["x"] + frame["width"] / 2 - 0.4 * side, frame["y"] + frame["height"] / 2 - 0.2 * side)
        page.mouse.up()
        with page.expect_download() as download:
            page.get_by_role("button", name="Mask", exact=True).click()
        mask = np.asarray(Image.open(download.value.path()))
        assert mask.shape == (2000, 2000) and mask[420:580, 180:220].any(1).all() and not mask[1000:, :300].any()

        server.stop()
        expect(alert).to_contain_text(re.compile("connection to fitgan is lost|kernel has ended"))
