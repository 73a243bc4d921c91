// The fit slider. It follows page.js.
const BODY = `
  <div class="fg-columns">
    <div class="fg-stage">
      <div class="fg-frame"><img></div>
      <div class="fg-caption"></div>
      <div class="fg-notice" role="status"></div>
    </div>
    <div class="fg-panel">
      <div data-controls="labels"></div>
      <div class="fg-row fg-bottom-aligned">
        <div data-controls="seed"></div>
        <button class="fg-button fg-primary" data-action="increment_seed">New garment</button>
        <button class="fg-button" data-action="pin_image">Pin to compare</button>
      </div>
      <div data-controls="sampling"></div>
      <div class="fg-field" role="group" aria-label="Save"><div class="fg-label">Save</div><div class="fg-row">
        <button class="fg-button" data-action="save_image">Image</button>
        <button class="fg-button" data-action="save_grid">Sheet of all classes</button>
        <button class="fg-button" data-action="save_gif">GIF</button>
      </div></div>
      <div class="fg-field fg-pinned" role="group" aria-label="Pinned">
        <div class="fg-label">Pinned: click one to restore it</div>
        <div class="fg-pins"></div>
      </div>
    </div>
  </div>`;

function createPin(page, pin) {
  const name = pin.lines.join(", ");
  const restoreButton = createElement("button", { ariaLabel: `Restore ${name}`, onclick: () => page.runAction("restore_pin", [pin.id]) }, createFigure(pin));
  const removeButton = createElement("button", { className: "fg-remove", ariaLabel: `Remove ${name}`, onclick: () => page.runAction("remove_pin", [pin.id]) }, "×");
  return createElement("div", { className: "fg-pin" }, restoreButton, removeButton);
}

function render({ model, el }) {
  const page = new Page(model, el, BODY);
  page.find("[data-action=save_gif]").hidden = !model.get("can_animate");
  page.watch("view", ({ image, caption = "", notice = "" }) => {
    setImage(page.find(".fg-frame img"), image, `Generated garment: ${caption}`);
    page.find(".fg-caption").textContent = caption;
    page.find(".fg-notice").textContent = notice;
  });
  page.watch("pins", (pins) => {
    replaceItems(page.find(".fg-pins"), pins.map((pin) => createPin(page, pin)));
    page.find(".fg-pinned").hidden = !pins.length;
  });
}

export default { initialize, render };
