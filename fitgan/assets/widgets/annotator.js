// The annotator's page. It sends keys and clicks to Python, and shows the view that comes back.
// User and catalog strings are assigned as text, never as HTML.
const TEMPLATE = `
  <header><h2></h2><p><span class="fg-name"></span> <button class="fg-link" data-action="logout">Change annotator</button></p></header>
  <form class="fg-card">
    <h3>Who is annotating?</h3>
    <p>Each answer is saved as you give it. To go on later, give the same name.</p>
    <div class="fg-row"><input aria-label="Your name" placeholder="Your name" autocomplete="off"><button class="fg-button fg-primary">Start</button></div>
  </form>
  <div class="fg-session">
    <div class="fg-progress"><b class="fg-position" aria-live="polite"></b><progress aria-label="Finished images"></progress><span class="fg-count"></span></div>
    <div class="fg-workspace">
      <div class="fg-viewer">
        <div class="fg-viewport"><img class="fg-image" alt="The garment to annotate"></div>
        <div class="fg-caption fg-hint"></div>
      </div>
      <div class="fg-answers">
        <div class="fg-questions"></div>
        <textarea rows="1" aria-label="Note" placeholder="Note (optional): press N to write, Enter to finish"></textarea>
      </div>
      <aside class="fg-guide" aria-label="Guide" hidden></aside>
    </div>
    <div class="fg-card fg-end"><h3></h3><p></p></div>
    <div class="fg-row fg-footer">
      <button class="fg-button" data-key="ArrowLeft"><kbd>←</kbd> Back</button>
      <button class="fg-button" data-key="ArrowRight"><kbd>→</kbd> Next</button>
      <button class="fg-button" data-key="Enter"><kbd>Enter</kbd> Next unfinished</button>
      <button class="fg-button" data-key="g" aria-expanded="false"><kbd>G</kbd> Guide</button>
      <button class="fg-button" data-key="z" aria-pressed="false"><kbd>Z</kbd> Zoom</button>
      <button class="fg-button fg-primary" data-key="e"><kbd>E</kbd> Export table</button>
      <span class="fg-help">Numbers answer, <kbd>↑</kbd> <kbd>↓</kbd> change the question.</span>
    </div>
  </div>
  <div class="fg-messages"><div class="fg-alert" role="alert"></div><p class="fg-status" role="status"></p></div>`;
const NAVIGATION_KEYS = ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Backspace", "Enter"];
const BUSY_DELAY_MS = 300;
const REPLY_TIMEOUT_MS = 5000;
const REFRESH_INTERVAL_MS = 2000;
const DOUBLE_PRESS_MS = 400;
const TIMEOUT_MESSAGE = "No reply from fitgan. Only the answers shown as selected are saved. If this lasts, reload the page, or in a notebook run the cell again.";

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // a screen reader announces every assignment
}

function createQuestionField({ name, prompt, options }, onSelect) {
  const buttons = options.map(({ value, key, text, description, example }) =>
    createElement("button", { className: "fg-option", value, title: description, ariaLabel: `${name}: ${text}`, ariaKeyShortcuts: key, onclick: (event) => onSelect(event, name, value) },
      example && createElement("img", { src: example, alt: "" }), createElement("span", {}, key && createElement("kbd", {}, key.toUpperCase()), text)));
  const field = createElement("section", { role: "group", ariaLabel: prompt }, createElement("div", { className: "fg-label" }, prompt), createElement("div", { className: "fg-options" }, ...buttons));
  field.dataset.question = name;
  return field;
}

function createGuideField({ name, prompt, options }) {
  const entries = options.filter((option) => option.description).map(({ value, description, example }) =>
    createElement("div", { className: "fg-guide-entry" }, example && createElement("img", { src: example, alt: "" }), createElement("span", {}, createElement("b", {}, value), description)));
  const footnote = !entries.length ? "These classes are the catalog's own, and have no descriptions."
    : options.some((option) => option.example) ? "The examples are rendered drawings, not photos." : "";
  const field = createElement("div", {}, createElement("div", { className: "fg-label" }, prompt), ...entries, createElement("p", {}, footnote));
  field.dataset.guide = name;
  return field;
}

// Tracks the kernel's replies. `state` is "idle", "busy" (a reply is late) or "lost" (it has timed out).
class Connection {
  state = "idle";
  pendingId = null;
  #timers = [];

  constructor(model, onStateChange) {
    this.model = model;
    this.onStateChange = onStateChange;
  }

  sendMessage(message) {
    const setState = (state) => () => {
      this.state = state;
      this.onStateChange();
    };
    if (!this.pendingId) this.#timers = [setTimeout(setState("busy"), BUSY_DELAY_MS), setTimeout(setState("lost"), REPLY_TIMEOUT_MS)];
    this.pendingId = `${Date.now()} ${Math.random()}`;
    this.model.send({ ...message, id: this.pendingId });
  }

  receiveReply(id) {
    if (id !== this.pendingId) return; // the kernel replies in order, so the last message covers the earlier ones
    this.#timers.forEach(clearTimeout);
    this.pendingId = null;
    this.state = "idle";
  }
}

function render({ model, el }) {
  const form = model.get("form");
  const page = createElement("div", { className: "fg-page fg-annotator", tabIndex: 0, role: "group", ariaLabel: form.title, innerHTML: TEMPLATE });
  page.dataset.lmSuppressShortcuts = "true"; // disables JupyterLab's shortcuts inside the page
  el.append(page);
  const $ = (selector) => page.querySelector(selector);
  const name = $("input");
  const note = $("textarea");
  const image = $(".fg-image");
  const guide = $(".fg-guide");
  const connection = new Connection(model, renderMessages);
  const listeners = new AbortController();
  let view = {};
  let displayedViewId = null; // of the image that has been decoded and is on screen
  let previousAnswer = {};
  let isAnswerRejected = false;
  let isInViewport = false;

  function renderMessages() {
    const { state } = connection;
    page.dataset.connection = state;
    $(".fg-session").ariaBusy = state !== "idle";
    setText($(".fg-alert"), state === "lost" ? TIMEOUT_MESSAGE : model.get("error"));
    setText($(".fg-status"), state === "busy" ? "Waiting for fitgan…" : isAnswerRejected ? form.unseenMessage : (view.status ?? ""));
  }

  function sendInput(message) {
    isAnswerRejected = false;
    connection.sendMessage(message);
  }

  // An answer needs a displayed image. The second half of a double press must not reach the next image either.
  function sendAnswer(message, event) {
    const input = JSON.stringify(message);
    const isRepeated = input === previousAnswer.input && event.timeStamp - previousAnswer.time < DOUBLE_PRESS_MS;
    const isDoublePress = isRepeated && previousAnswer.viewId !== view.id;
    previousAnswer = { input, time: event.timeStamp, viewId: isDoublePress ? previousAnswer.viewId : view.id };
    if (event.detail > 1 || view.cardIndex === view.cardCount) return;
    if (displayedViewId === view.id && !isDoublePress) return sendInput({ ...message, viewId: view.id });
    isAnswerRejected = true;
    renderMessages();
  }

  function toggleGuide(isOpen = guide.hidden) {
    guide.hidden = !isOpen;
    $("[data-key=g]").ariaExpanded = isOpen;
    if (isOpen) $(".fg-viewport").scrollIntoView({ block: "nearest" });
  }

  function toggleZoom(isZoomed) {
    const viewport = $(".fg-viewport");
    $("[data-key=z]").ariaPressed = $(".fg-workspace").classList.toggle("fg-zoomed", isZoomed);
    viewport.scrollTo((viewport.scrollWidth - viewport.clientWidth) / 2, (viewport.scrollHeight - viewport.clientHeight) / 2);
  }

  function handleKey(key, event) {
    if (key === "Escape") {
      toggleGuide(false);
      toggleZoom(false);
      sendInput({ action: "dismiss" });
    } else if (key === "g") toggleGuide();
    else if (key === "z") toggleZoom();
    else if (key === "n") note.focus();
    else if (key === "e") sendInput({ action: "export" });
    else if (NAVIGATION_KEYS.includes(key)) sendInput({ key });
    else sendAnswer({ key }, event);
  }

  function handleKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    event.stopPropagation();
    if (event.target === note && (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) {
      event.preventDefault();
      return page.focus({ preventScroll: true });
    }
    if (event.target.matches("input, textarea") || !view.name) return;
    if (event.key === "Enter" && event.target.matches("button") && !event.repeat) return;
    // On some layouts the digit row needs Shift; its position is enough here.
    const key = /^Digit(\d)$/.exec(event.code)?.[1] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);
    if (!/^([a-z\d]|Escape)$/.test(key) && !NAVIGATION_KEYS.includes(key)) return;
    event.preventDefault();
    if (!event.repeat) handleKey(key, event); // a key that is held down must not answer several images
  }

  function restoreFocus() {
    (view.name ? page : name).focus({ preventScroll: true });
  }

  function renderImage() {
    const bytes = model.get("image");
    const viewId = model.get("view").id;
    displayedViewId = null;
    page.dataset.ready = false;
    URL.revokeObjectURL(image.src);
    image.hidden = !bytes?.byteLength;
    image.onload = image.hidden ? null : () => {
      displayedViewId = viewId;
      page.dataset.ready = true;
    };
    if (!image.hidden) image.src = URL.createObjectURL(new Blob([bytes])); // the browser detects PNG and JPEG
  }

  function renderAnswers(previousView) {
    for (const field of page.querySelectorAll("section")) {
      field.ariaCurrent = field.dataset.question === view.question;
      for (const button of field.querySelectorAll("button")) button.ariaPressed = button.value === view.answers[field.dataset.question];
    }
    for (const field of guide.children) field.hidden = field.dataset.guide !== view.question;
    // Until the last keystroke is stored, the view's note is older than the text in the field.
    const isNoteSaved = !connection.pendingId && !model.get("error");
    if (view.id !== previousView.id || isNoteSaved) note.value = view.answers.note ?? "";
  }

  function renderSession(previousView) {
    const isAtEnd = view.cardIndex === view.cardCount;
    const remainingCount = view.cardCount - view.completedCount;
    setText($(".fg-name"), view.name);
    setText($(".fg-position"), isAtEnd ? "End" : `Image ${view.cardIndex + 1} of ${view.cardCount}`);
    setText($(".fg-count"), `${view.completedCount} finished`);
    setText($(".fg-hint"), view.hint);
    Object.assign($("progress"), { max: view.cardCount, value: view.completedCount });
    $(".fg-workspace").hidden = isAtEnd;
    $(".fg-end").hidden = !isAtEnd;
    setText($(".fg-end h3"), remainingCount ? `${remainingCount} still unfinished` : "All done. Thank you!");
    setText($(".fg-end p"), remainingCount ? "Press Enter to go to the first of them."
      : `Every answer is saved. ${form.canExport ? "Press E to write the labeled table." : "You can close this page."}`);
    renderAnswers(previousView);
    if (!previousView.name) return;
    if (view.question !== previousView.question) $("section[aria-current=true]").scrollIntoView({ block: "nearest" });
    if (view.id !== previousView.id) $(".fg-viewport").scrollIntoView({ block: "nearest" });
  }

  function renderView() {
    const previousView = view;
    const hadFocus = page.contains(document.activeElement);
    view = model.get("view");
    $("form").hidden = Boolean(view.name);
    $(".fg-session").hidden = $("header p").hidden = !view.name;
    if (view.name) {
      name.value = "";
      renderSession(previousView);
    }
    if (view.id !== previousView.id) {
      toggleZoom(false);
      renderImage();
    }
    const isFocusVisible = page.contains(document.activeElement) && document.activeElement.checkVisibility();
    if (hadFocus && (!isFocusVisible || view.name !== previousView.name)) restoreFocus();
    renderMessages();
  }

  // Polling shows the answers of another tab, and detects a dead kernel without any input.
  function requestRefresh() {
    if (isInViewport && !document.hidden && !connection.pendingId) connection.sendMessage({ action: "refresh" });
  }

  page.onkeydown = handleKeyDown;
  page.onmousedown = (event) => event.stopPropagation(); // JupyterLab would move the focus to the cell
  page.onclick = (event) => {
    const isKeyboardClick = event.detail === 0;
    if (!isKeyboardClick && !event.target.matches("input, textarea")) restoreFocus();
  };
  for (const button of page.querySelectorAll("[data-key]")) button.onclick = (event) => handleKey(button.dataset.key, event);
  for (const label of page.querySelectorAll("button kbd")) label.ariaHidden = true;
  $("[data-action=logout]").onclick = () => sendInput({ action: "logout" });
  $("form").onsubmit = (event) => {
    event.preventDefault();
    sendInput({ name: name.value });
  };
  $(".fg-messages").onclick = () => getSelection().isCollapsed && sendInput({ action: "dismiss" }); // any input clears them
  image.onclick = () => toggleZoom();
  // Each keystroke is sent at once, with its card: a delay could lose it to a page turn or a closed tab.
  note.oninput = () => sendInput({ note: note.value, annotator: view.name, cardIndex: view.cardIndex });

  $("h2").textContent = form.title;
  $("[data-key=e]").hidden = !form.canExport;
  name.maxLength = form.maxNameLength;
  note.maxLength = form.maxNoteLength;
  $(".fg-questions").append(...form.questions.map((question) => createQuestionField(question, (event, question, value) => sendAnswer({ question, value }, event))));
  guide.append(...form.questions.map(createGuideField));
  model.on("change:reply_id", () => {
    connection.receiveReply(model.get("reply_id"));
    renderView();
  });
  model.on("change:image", renderImage);
  renderView();

  // A standalone page takes the keys wherever the focus is. In a notebook, a click or Tab focuses the widget.
  if (document.getElementById("rendered_cells")) document.addEventListener("keydown", handleKeyDown, { signal: listeners.signal });
  window.addEventListener("focus", requestRefresh, { signal: listeners.signal });
  const refreshTimer = setInterval(requestRefresh, REFRESH_INTERVAL_MS);
  let hasBeenVisible = false;
  const visibilityObserver = new IntersectionObserver((entries) => {
    isInViewport = entries.at(-1).isIntersecting;
    if (isInViewport && !hasBeenVisible && document.activeElement === document.body) restoreFocus();
    hasBeenVisible ||= isInViewport;
  });
  visibilityObserver.observe(page);

  return () => {
    clearInterval(refreshTimer);
    visibilityObserver.disconnect();
    listeners.abort();
  };
}

export default { render };
