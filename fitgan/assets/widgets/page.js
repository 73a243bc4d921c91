// The frame, message queue and controls of every explorer. The explorer's own script is appended to this one.
// User and catalog strings are assigned as text, never as HTML.
const KERNEL_ENDED_STATUSES = ["dead", "terminating", "restarting", "autorestarting"];
const SLOW_REPLY_MS = 15_000;
const CONNECTION_MESSAGES = {
  lost: "The connection to fitgan is lost. If the server has stopped, start it again and open its new address.",
  ended: "The kernel has ended, so this page no longer responds. Reload it, or in a notebook run the cell again.",
};

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

// Shows the encoded image `bytes`, or nothing if there are none.
function setImage(image, bytes, description = "") {
  URL.revokeObjectURL(image.src);
  image.hidden = !bytes;
  image.alt = description;
  if (bytes) image.src = URL.createObjectURL(new Blob([bytes]));
  else image.removeAttribute("src");
  return image;
}

function createFigure({ image, lines }) {
  const caption = createElement("figcaption", {}, ...lines.map((line) => createElement("span", {}, line)));
  return createElement("figure", {}, setImage(new Image(), image), caption);
}

// Replaces the children of `container`. If one of its buttons had the focus, the nearest new button gets it.
function replaceItems(container, items) {
  const listButtons = () => [...container.querySelectorAll("button")];
  const focusIndex = listButtons().indexOf(document.activeElement);
  for (const image of container.querySelectorAll("img")) URL.revokeObjectURL(image.src);
  container.replaceChildren(...items);
  if (focusIndex >= 0) (listButtons()[focusIndex] ?? listButtons().at(-1) ?? container.closest(".fg-page")).focus({ preventScroll: true });
}

// Sends all of a page's input in order, one message at a time. A waiting value of a control is replaced by its next one.
class MessageQueue {
  #waitingMessages = [];
  #pendingId = null;

  constructor(model, onBusyChange) {
    Object.assign(this, { model, onBusyChange });
    model.on("change:reply_id", () => model.get("reply_id") === this.#pendingId && this.#sendNext());
  }

  get isBusy() {
    return this.#pendingId !== null;
  }

  push(content, buffers = []) {
    if (content.control && this.#waitingMessages.at(-1)?.content.control === content.control) this.#waitingMessages.pop();
    this.#waitingMessages.push({ content, buffers });
    if (!this.isBusy) this.#sendNext();
  }

  // Discards the waiting input, whose predecessor may have been lost, and requests the kernel's state.
  resynchronize() {
    this.#waitingMessages = [{ content: { action: "send_state", arguments: [] }, buffers: [] }];
    this.#sendNext();
  }

  #sendNext() {
    const message = this.#waitingMessages.shift();
    this.#pendingId = message ? String(Math.random()) : null;
    if (message) this.model.send({ ...message.content, id: this.#pendingId }, undefined, message.buffers);
    this.onBusyChange();
  }
}

// Each control is `{element, setValue}`, built from a description by `describe_control`.
function createSlider({ label, min, max, step, classes }, sendValue) {
  const input = createElement("input", { type: "range", min, max, step, ariaLabel: label });
  const readout = createElement("span", { className: "fg-readout", ariaHidden: true });
  const ticks = classes.map((name, level) => createElement("button", { onclick: () => selectValue(level) }, name));

  function setValue(value) {
    input.value = value;
    readout.textContent = value.toFixed(2);
    ticks.forEach((tick, level) => (tick.ariaPressed = level === value));
    if (classes.length) input.ariaValueText = classes[value] ?? `between ${classes[Math.floor(value)]} and ${classes[Math.ceil(value)]}`;
  }

  function selectValue(value) {
    setValue(value);
    sendValue(value);
  }

  input.oninput = () => selectValue(input.valueAsNumber);
  const scale = classes.length ? createElement("div", { className: "fg-ticks" }, ...ticks) : readout;
  const element = createElement("div", { className: classes.length ? "fg-levels" : "fg-slider" }, input, scale);
  element.style.setProperty("--fg-class-count", classes.length);
  return { element, setValue };
}

function createChoice({ options }, sendValue) {
  const setValue = (value) => buttons.forEach((button, index) => (button.ariaPressed = options[index] === value));
  const buttons = options.map((option) =>
    createElement("button", { className: "fg-button", onclick: () => (setValue(option), sendValue(option)) }, option));
  return { element: createElement("div", { className: "fg-row" }, ...buttons), setValue };
}

function createNumberInput({ label, min, max }, sendValue) {
  const input = createElement("input", { type: "number", min, max, required: true, ariaLabel: label });
  let kernelValue;
  input.oninput = () => input.validity.valid && sendValue(input.valueAsNumber);
  input.onblur = () => input.validity.valid || (input.value = kernelValue);
  return { element: input, setValue: (value) => (input.value = kernelValue = value) };
}

const CONTROL_FACTORIES = { slider: createSlider, choice: createChoice, number: createNumberInput };

// `body` is the explorer's HTML. In it, `data-controls` names a group of controls, and `data-action` a Python method.
class Page {
  #controls = new Map();
  #connectionProblem = null;
  #slowReplyTimer;

  constructor(model, el, body) {
    this.model = model;
    this.root = createElement("div", { className: "fg-page fg-explorer", tabIndex: -1 });
    this.root.innerHTML = `
      <header><h2></h2><span class="fg-activity" role="status"></span><p></p></header>
      <div class="fg-alert" role="alert" hidden></div>
      <fieldset class="fg-body">${body}</fieldset>`;
    el.append(this.root);
    this.queue = new MessageQueue(model, () => this.#renderActivity());
    this.find("h2").textContent = model.get("heading").title;
    this.find("header p").textContent = model.get("heading").subtitle;
    for (const button of this.root.querySelectorAll("[data-action]")) button.onclick = () => this.runAction(button.dataset.action);
    // JupyterLab's shortcuts would take the arrow keys, Enter and digits from a focused control.
    this.root.onkeydown = (event) => event.ctrlKey || event.metaKey || event.shiftKey || event.stopPropagation();
    this.watch("controls", () => this.#renderControls());
    this.watch("error", () => this.#renderAlert());
    this.#watchKernel(model.widget_manager?.kernel);
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  // Calls `render` with the value of the trait `name`, now and after each change.
  watch(name, render) {
    this.model.on(`change:${name}`, () => render(this.model.get(name)));
    render(this.model.get(name));
  }

  runAction(action, parameters = [], buffers = []) {
    if (!this.#connectionProblem) this.queue.push({ action, arguments: parameters }, buffers);
  }

  #createField(description) {
    const control = CONTROL_FACTORIES[description.kind](description, (value) => this.queue.push({ control: description.id, value }));
    const label = createElement("div", { className: "fg-label" }, description.label);
    const field = createElement("div", { className: "fg-field", role: "group", ariaLabel: description.label }, label, control.element);
    control.setValue(description.value);
    this.#controls.set(description.id, control);
    field.dataset.id = description.id;
    return field;
  }

  #renderControls() {
    for (const container of this.root.querySelectorAll("[data-controls]")) {
      const descriptions = this.model.get("controls")[container.dataset.controls] ?? [];
      const renderedIds = [...container.children].map((field) => field.dataset.id);
      if (renderedIds.join() !== descriptions.map(({ id }) => id).join()) {
        for (const id of renderedIds) this.#controls.delete(id);
        replaceItems(container, descriptions.map((description) => this.#createField(description)));
      }
      // While input is waiting, the kernel's values are older than the page's.
      if (!this.queue.isBusy) for (const { id, value } of descriptions) this.#controls.get(id).setValue(value);
    }
  }

  #renderActivity() {
    const activity = this.find(".fg-activity");
    const isBusy = this.queue.isBusy && !this.#connectionProblem;
    this.find(".fg-body").ariaBusy = isBusy;
    activity.textContent = isBusy ? "Working…" : "";
    clearTimeout(this.#slowReplyTimer);
    if (isBusy) this.#slowReplyTimer = setTimeout(() => (activity.textContent = "Still waiting for the kernel…"), SLOW_REPLY_MS);
    else this.#renderControls();
  }

  #renderAlert() {
    const text = CONNECTION_MESSAGES[this.#connectionProblem] ?? this.model.get("error");
    const alert = Object.assign(this.find(".fg-alert"), { textContent: text, hidden: !text });
    if (text && this.root.contains(document.activeElement)) alert.scrollIntoView({ block: "nearest" });
  }

  #setConnectionProblem(problem) {
    if (this.#connectionProblem === "ended" || this.#connectionProblem === problem) return;
    this.#connectionProblem = problem;
    this.#renderAlert();
    this.find(".fg-body").disabled = Boolean(problem);
    if (problem) this.#renderActivity();
    else this.queue.resynchronize();
  }

  // JupyterLab and Voilà expose their kernel connection. In other front ends, a lost one shows as a slow reply.
  #watchKernel(kernel) {
    kernel?.connectionStatusChanged.connect((_, status) => this.#setConnectionProblem(status === "connected" ? null : "lost"));
    kernel?.statusChanged.connect((_, status) => KERNEL_ENDED_STATUSES.includes(status) && this.#setConnectionProblem("ended"));
  }
}

// Starts a browser download for each file that the kernel sends. It runs once for a widget, however many views it has.
function initialize({ model }) {
  model.on("msg:custom", ({ name }, buffers) => {
    const href = URL.createObjectURL(new Blob(buffers));
    createElement("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
