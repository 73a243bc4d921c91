"""Regenerate the screenshots in docs/images: python tests/screenshots.py [DIRECTORY [WIDGET...]]"""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from browsing import launch_chromium, open_page
from PIL import Image
from playwright.sync_api import expect

import fitgan


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def prepare_slider(page):
    for fit in ("skinny", "oversized"):
        click_button(page, fit)
        click_button(page, "Pin to compare")
    page.get_by_role("slider", name="Fit").fill("2.4")
    expect(page.locator(".fg-caption")).to_contain_text("regular to loose 40%")


def prepare_refit(page):
    click_button(page, "2-dress.jpg")
    expect(page.locator(".fg-caption").first).to_contain_text("dress")
    click_button(page, "oversized")
    expect(page.locator(".fg-caption").last).to_contain_text("oversized")


def prepare_search(page):
    expect(page.locator(".fg-results figure")).to_have_count(8)


def prepare_annotator(page):
    page.get_by_label("Your name").fill("simulated example")
    page.keyboard.press("Enter")
    for position, keys in enumerate(["324", "343", "2"], 1):
        expect(page.locator(".fg-annotator[data-ready=true] .fg-position")).to_contain_text(f"Image {position} of")
        page.keyboard.type(keys)
    expect(page.locator("[aria-current=true]")).to_have_attribute("data-question", "shape")
    expect(page.locator(".fg-count")).to_have_text("2 finished")


def serve_annotator(directory, **options):
    return fitgan.app.annotate(fitgan.study.new(directory / "study", model=["rendered-dresses"]).folder, **options)


SCENARIOS = {
    "slider": (lambda _, **options: fitgan.app.slider(**options), prepare_slider, "light"),
    "refit": (lambda _, **options: fitgan.app.refit(**options), prepare_refit, "dark"),
    "search": (
        lambda _, **options: fitgan.app.search("photo-trousers", **options),
        prepare_search,
        "light",
    ),
    "annotate": (serve_annotator, prepare_annotator, "dark"),
}


def main(output_directory="docs/images", *names):
    with TemporaryDirectory() as directory, launch_chromium() as browser:
        for name in names or SCENARIOS:
            serve_widget, prepare_page, theme = SCENARIOS[name]
            with (
                serve_widget(Path(directory), theme=theme, no_browser=True) as server,
                open_page(browser, server.url, 900) as page,
            ):
                page.locator(".fg-page h2").wait_for()
                prepare_page(page)
                expect(page.locator("[aria-busy=true]")).to_have_count(0)
                page.mouse.move(0, 0)
                page.wait_for_timeout(500)
                screenshot = Image.open(io.BytesIO(page.locator(".fg-page").screenshot())).convert("RGB")
                screenshot.save(Path(output_directory) / f"widget-{name}.webp", quality=85)


if __name__ == "__main__":
    main(*sys.argv[1:])
