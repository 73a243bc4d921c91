// The search explorer. It follows page.js and picker.js.
const BODY = `${PICKER}
  <div class="fg-columns fg-narrow">
    <div class="fg-stage">
      <div class="fg-frame"><img></div>
      <div class="fg-caption"><small>Your photo</small><span></span></div>
    </div>
    <div class="fg-panel">
      <div data-controls="fit"></div>
      <div class="fg-field" role="group" aria-label="Results"><div class="fg-label">Nearest first</div><div class="fg-results"></div></div>
    </div>
  </div>`;

function render({ model, el }) {
  const page = new Page(model, el, BODY);
  connectPicker(page);
  page.watch("view", ({ image, name = "", results = [] }) => {
    page.find(".fg-columns").hidden = !image;
    page.find(".fg-caption span").textContent = name;
    setImage(page.find(".fg-frame img"), image, `Query photo: ${name}`);
    replaceItems(page.find(".fg-results"), results.map(createFigure));
  });
}

export default { initialize, render };
