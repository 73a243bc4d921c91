// The mask corrector. It follows page.js, picker.js and mask.js.
const BODY = `${PICKER}
  <div class="fg-columns">
    <div class="fg-stage fg-wide">${MASK_FRAME}<p>${MASK_HELP}</p></div>
    <div class="fg-panel">
      <div class="fg-field"><h3></h3><p class="fg-reason"></p></div>
      <div class="fg-row">${MASK_BUTTONS}</div>
      <div class="fg-row">
        <button class="fg-button fg-primary" data-action="save_correction">Save and continue</button>
        <button class="fg-button" data-action="select_next_photo">Skip</button>
      </div>
      <p class="fg-summary" role="status"></p>
    </div>
  </div>`;

function render({ model, el }) {
  const page = new Page(model, el, BODY);
  connectPicker(page);
  connectMaskFrame(page);
  page.find(".fg-drop").hidden = true;
  // The second click of a double-click must not save the next photo's mask.
  page.find("[data-action=save_correction]").onclick = (event) => event.detail < 2 && page.runAction("save_correction", [model.get("mask_view").photo_id]);
  page.watch("view", ({ name = "", reason = "", summary = "" }) => {
    page.find("h3").textContent = name;
    page.find(".fg-reason").textContent = reason;
    page.find(".fg-summary").textContent = summary;
  });
}

export default { initialize, render };
