"""The annotator widget: its messages in Python, and its page in a headless Chromium."""

import base64
import io
import json
import re
from contextlib import ExitStack

import numpy as np
import pytest
from browsing import open_page
from PIL import Image
from playwright.sync_api import expect
from test_browser import LATENCY_SCRIPT, browser, lab, open_widget, print_latency  # noqa: F401

import fitgan
from fitgan.commands.app import build_widget
from fitgan.data.catalog import open_catalog
from fitgan.labels import Vocabulary
from fitgan.study.blinded import Study, write_study
from fitgan.study.labelling import Labelling
from fitgan.widgets.annotator import Annotator

NAME = "simulated <img src=x onerror=window.ran=1>'); DROP TABLE answers;--"
NOTE = '</textarea><script>window.ran=1</script> "; DELETE FROM answers; -- 12 gn'
# An anywidget model whose kernel is the test process. While `isPaused`, messages wait in `queue`.
MODEL_SCRIPT = """async ({ source, initialState }) => {
    const events = new EventTarget();
    let state = {};
    function applyState(newState) {
        const changedNames = Object.keys(newState).filter(name => newState[name] !== state[name]);
        state = newState;
        changedNames.forEach(name => events.dispatchEvent(new Event(`change:${name}`)));
    }
    let replies = Promise.resolve();
    window.queue = [];
    window.flushQueue = () => {
        window.isPaused = false;
        for (const message of queue.splice(0)) replies = replies.then(() => handleMessage(message)).then(applyState);
        return replies;
    };
    const model = {
        get: name => name === "image" ? Uint8Array.fromBase64(state.image) : state[name],
        on: (name, listener) => events.addEventListener(name, listener),
        send: message => queue.push(message) && window.isPaused || flushQueue(),
    };
    applyState(initialState);
    const module = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
    module.default.render({ model, el: document.body });
}"""


@pytest.fixture
def study(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (4, 16, 12, 3), dtype=np.uint8)
    vocabulary = Vocabulary(("skinny", "regular", "loose"), ())
    write_study(tmp_path / "study", images, vocabulary, 0, "jeans", key={})
    return Study(tmp_path / "study")


@pytest.fixture
def labeling_task(tmp_path):
    (tmp_path / "shop").mkdir()
    Image.linear_gradient("L").resize((900, 1200)).save(tmp_path / "shop/large.png")
    (tmp_path / "shop/broken.jpg").write_text("invalid")
    catalog = open_catalog(tmp_path / "shop", order=["sleeve=short,<b>long"], attributes=["sleeve"])
    return Labelling(catalog, tmp_path / "labels.csv", attributes=["sleeve"])


@pytest.fixture
def open_annotator(browser):  # noqa: F811
    """Return a function that opens a page with an `Annotator` of this process, with no Jupyter server."""

    def open_annotator_page(task, name="simulated A", height=760):
        annotator = Annotator(task, name)
        page = stack.enter_context(open_page(browser, "about:blank", height))

        def get_state():
            return annotator.get_state() | {"image": base64.b64encode(annotator.image).decode()}

        def handle_message(message):
            annotator._handle_custom_msg(message, [])
            return get_state()

        page.expose_function("handleMessage", handle_message)
        page.add_style_tag(content=annotator._css)
        page.evaluate(MODEL_SCRIPT, {"source": annotator._esm, "initialState": get_state()})
        wait_for_image(page, 1)
        page.locator(".fg-page").focus()
        return page

    with ExitStack() as stack:
        yield open_annotator_page


def wait_for_image(page, position):
    expect(page.locator(".fg-position")).to_have_text(re.compile(f" {position} of "))
    expect(page.locator(".fg-page")).not_to_have_attribute("data-ready", "false")


def list_stored_values(page, task):
    page.evaluate("flushQueue()")
    return task.store.read_latest_answers()["value"].tolist()


def find_option(page, question, value):
    return page.locator(f"[data-question={question}] button[value='{value}']")


def test_state_does_not_reveal_source(jeans_directory, run, tmp_path):
    directory = fitgan.study.new(tmp_path / "study", data=jeans_directory, model=[run], n=4, repeats=2).folder
    (directory / "key.json").unlink()
    annotator = Annotator(Study(directory), "simulated A")
    states = set()
    images = set()
    for index in range(10):
        state = annotator.get_state()
        image = bytes(state.pop("image"))
        images.add(image)
        assert (state["view"]["cardIndex"], state["view"]["id"]) == (index, index + 1)
        state |= {"reply_id": "", "view": state["view"] | {"cardIndex": 0, "id": 0}}
        states.add((len(image), image[:40], json.dumps(state)))
        annotator.press_keys("ArrowRight")
    assert len(states) == 1 and len(images) == 8


def test_errors_are_displayed_and_table_is_exported(jeans_directory, tmp_path):
    (tmp_path / "review.csv").write_text(f"file_name\n{open_catalog(jeans_directory).rows['file_name'][0]}\n")
    paths = {"target": jeans_directory, "out": tmp_path / "labels.csv", "review": tmp_path / "review.csv"}
    annotator = build_widget("annotate", {key: str(path) for key, path in paths.items()} | {"labels": None})
    annotator._handle_custom_msg({"name": "  "}, [])
    annotator._handle_custom_msg({"action": "refresh"}, [])
    assert "Invalid name" in annotator.error and annotator.view == {}
    annotator._handle_custom_msg({"name": "simulated A"}, [])
    annotator.press_keys("9", "x", "ArrowDown", "5", "4", "1", "Enter", "ArrowRight")
    annotator._handle_custom_msg({"action": "export"}, [])
    assert not annotator.error and "labels.csv" in annotator.view["status"]
    assert open_catalog(paths["out"]).rows.loc[0, ["fit", "shape"]].tolist() == ["loose", "cocoon"]


def test_answering_completed_image_advances(study):
    annotator = Annotator(study, "simulated A")
    annotator.press_keys("1", "1", "1", "1", "ArrowLeft", "ArrowLeft", "3")
    assert (annotator.view["cardIndex"], annotator.view["question"]) == (0, "realism")
    annotator.press_keys("5")
    assert annotator.view["cardIndex"] == 1


def test_photo_keeps_its_resolution(labeling_task):
    annotator = Annotator(labeling_task, "simulated A")
    assert Image.open(io.BytesIO(annotator.image)).size == (900, 1200) and len(annotator.image) < 200_000


@pytest.mark.browser
def test_double_click_answers_one_image(open_annotator, study):
    page = open_annotator(study)
    page.keyboard.press("1")
    find_option(page, "realism", "4").hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        wait_for_image(page, 2)
    assert list_stored_values(page, study) == ["skinny", "4"]


@pytest.mark.browser
def test_held_and_double_pressed_keys_answer_one_image(open_annotator, study):
    page = open_annotator(study)
    for _ in range(5):
        page.keyboard.down("2")
    page.keyboard.up("2")
    assert list_stored_values(page, study) == ["regular"]
    page.evaluate("Object.defineProperty(Event.prototype, 'timeStamp', { get: () => window.eventTime ?? 0 })")
    page.keyboard.press("3")
    wait_for_image(page, 2)
    page.evaluate("window.eventTime = 150")
    page.keyboard.press("3")
    assert list_stored_values(page, study) == ["regular", "3"]
    page.evaluate("window.eventTime = 900")
    page.keyboard.press("3")
    assert list_stored_values(page, study) == ["regular", "3", "loose"]


@pytest.mark.browser
def test_slow_kernel_is_reported_and_stores_no_unseen_answer(open_annotator, study):
    page = open_annotator(study)
    page.clock.install()
    page.evaluate("flushQueue().then(() => window.isPaused = true)")
    page.keyboard.type("1234")
    page.clock.run_for(400)
    expect(page.locator(".fg-session")).to_have_attribute("aria-busy", "true")
    page.clock.run_for(5000)
    expect(page.get_by_role("alert")).to_contain_text("No reply")
    assert page.locator(".fg-option[aria-pressed=true]").count() == 0
    assert list_stored_values(page, study) == ["skinny", "2"]
    expect(page.get_by_role("status")).to_contain_text("not recorded")
    assert page.locator(".fg-alert").text_content() == ""


@pytest.mark.browser
@pytest.mark.parametrize("width", [1200, 700])
def test_guide_is_beside_image_and_closes_on_escape(open_annotator, study, width):
    page = open_annotator(study, height=500)
    page.set_viewport_size({"width": width, "height": 500})
    page.keyboard.press("g")
    image, guide = (page.locator(selector).bounding_box() for selector in (".fg-image", ".fg-guide"))
    assert image["x"] + image["width"] < guide["x"]
    assert all(box["y"] >= 0 and box["y"] + box["height"] <= 501 for box in (image, guide))
    page.keyboard.press("Escape")
    assert page.locator(".fg-guide").is_hidden()


@pytest.mark.browser
def test_two_tabs_show_stored_answer(open_annotator, study):
    first_page, second_page = (open_annotator(study, name) for name in ("simulated A", "Simulated a"))
    for page, value in ((first_page, "loose"), (second_page, "skinny"), (first_page, "loose")):
        find_option(page, "fit", value).click()
        assert list_stored_values(page, study) == [value]
    second_page.evaluate("dispatchEvent(new Event('focus'))")
    expect(find_option(second_page, "fit", "loose")).to_have_attribute("aria-pressed", "true")


@pytest.mark.browser
def test_note_is_stored_for_displayed_image(open_annotator, study):
    page = open_annotator(study)
    page.evaluate("window.isPaused = true")
    page.keyboard.type("12nhem")  # the kernel advances to the next image before it receives the note
    page.evaluate("flushQueue()")
    notes = study.store.read_latest_answers().query("question == 'note'")
    assert notes[["card", "value"]].to_numpy().tolist() == [[study.list_cards("simulated A")[0], "hem"]]
    assert page.get_by_label("Note", exact=True).input_value() == ""


@pytest.mark.browser
def test_change_annotator_clears_name(open_annotator, study):
    page = open_annotator(study)
    for name in ("simulated B", "simulated C"):
        page.get_by_role("button", name="Change annotator").click()
        expect(page.get_by_label("Your name")).to_be_focused()
        assert page.get_by_label("Your name").input_value() == ""
        page.keyboard.type(name + "\n")
        expect(page.locator(".fg-name")).to_have_text(name)


@pytest.mark.browser
def test_labeling_page_has_zoom_accessible_names_and_visible_confirmation(open_annotator, labeling_task):
    page = open_annotator(labeling_task, height=400)
    assert not re.findall(r"- (?:button|textbox|progressbar|group|img):?$", page.locator("body").aria_snapshot(), re.M)
    page.keyboard.press("z")
    assert page.locator(".fg-image").bounding_box()["height"] == 1200
    page.keyboard.type("ze")
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"Wrote .*labels\.csv.*broken\.jpg", re.S))
    expect(page.get_by_role("status")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="sleeve: <b>long").press("Enter")
    assert list_stored_values(page, labeling_task) == ["<b>long"]
    expect(page.locator(".fg-page")).to_be_focused()


@pytest.mark.browser
def test_annotation_resumes_after_kernel_kill_and_escapes_text(open_widget, jeans_directory, tmp_path):  # noqa: F811
    study = Study(fitgan.study.new(tmp_path / "study", data=jeans_directory, n=7, repeats=1).folder)
    code = "from fitgan.study.blinded import Study\nfrom fitgan.widgets.annotator import Annotator\n"
    keys = [f"{1 + i % 5}{i % 7}{1 + i % 5}" for i in range(8)]
    with open_widget(code + f"Annotator(Study({str(study.directory)!r}))", "annotate", study.directory) as app:
        page = app.page
        keyboard = page.keyboard
        is_jupyterlab = "/doc/" in page.url

        def enter_name(position):
            if is_jupyterlab:
                page.get_by_label("Your name").click()
            expect(page.get_by_label("Your name")).to_be_focused()
            keyboard.insert_text(NAME)
            keyboard.press("Enter")
            expect(page.locator(".fg-name")).to_have_text(NAME)
            wait_for_image(page, position)

        enter_name(1)
        keyboard.press("n")
        keyboard.insert_text(NOTE[:-6])
        keyboard.type(NOTE[-6:] + "\n")
        page.evaluate(LATENCY_SCRIPT, ".fg-image")
        click_targets = [".fg-position", "[data-key=z]", ".fg-image", ".fg-page h2"]
        for index, selector in enumerate(click_targets):
            page.locator(selector).click()
            if index == 0 and not is_jupyterlab:
                page.mouse.click(2, 300)  # outside the widget
            keyboard.type(keys[index][:2])
            expect(page.locator("section[aria-current=true]")).to_have_attribute("data-question", "realism")
            keyboard.type(keys[index][2])
            wait_for_image(page, index + 2)
        print_latency(page, "answer to next image")
        keyboard.type(keys[4][0])
        expect(page.locator("[aria-pressed=true].fg-option")).to_have_count(1)

        app.kernel.kill()
        assert len(study.store.read_latest_answers()) == 4 * 3 + 1 + 1
        if not is_jupyterlab:
            expect(page.locator(".fg-annotator .fg-alert")).to_contain_text("No reply")
        app.recover()
        enter_name(5)
        keyboard.type(keys[4][1:])
        for index in range(5, 8):
            wait_for_image(page, index + 1)
            keyboard.type(keys[index])  # no delay between the keys
        expect(page.locator(".fg-end")).to_contain_text("All done")
        for key in ["1", *["ArrowLeft"] * 8]:
            keyboard.press(key)
        wait_for_image(page, 1)
        expect(page.get_by_label("Note", exact=True)).to_have_value(NOTE)
        keyboard.type("4")
        expect(page.locator("[data-question=fit] [aria-pressed=true]")).to_contain_text("loose")
        assert page.evaluate("window.ran") is None

    keys[0] = "4" + keys[0][1:]
    expected = {
        (NAME, card, question): ("cannot tell", *options)[int(key)]
        for card, pressed in zip(study.list_cards(NAME), keys, strict=True)
        for (question, options), key in zip(study.questions.items(), pressed, strict=True)
    }
    stored = study.store.read_latest_answers().set_index(["annotator", "card", "question"])["value"].to_dict()
    assert stored == expected | {(NAME, study.list_cards(NAME)[0], "note"): NOTE}
