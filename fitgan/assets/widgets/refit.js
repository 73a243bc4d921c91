// The refit explorer. It follows page.js, picker.js and mask.js.
const BODY = `${PICKER}
  <div class="fg-columns">
    <div class="fg-stage fg-wide">
      <div class="fg-frame fg-comparison">
        <img class="fg-after"><div class="fg-before"><img></div>
        <input type="range" min="0" max="100" value="50" aria-label="Divider between before and after"><div class="fg-divider"></div>
      </div>
      ${MASK_FRAME}
      <div class="fg-captions">
        <div class="fg-caption"><small>Before, as the model reads it</small><span></span></div>
        <div class="fg-caption"><small>After</small><span></span></div>
      </div>
      <p class="fg-mask-help">${MASK_HELP}</p>
    </div>
    <div class="fg-panel">
      <div data-controls="labels"></div>
      <div class="fg-notice" role="status"></div>
      <div data-controls="category"></div>
      <div class="fg-field fg-mask-tools" role="group" aria-label="Mask"><div class="fg-label">Mask</div><div class="fg-row">
        <button class="fg-button fg-show-mask">Show and correct</button>${MASK_BUTTONS}
      </div></div>
      <div class="fg-field" role="group" aria-label="Save"><div class="fg-label">Save</div><div class="fg-row">
        <button class="fg-button fg-primary" data-action="save_image">Refitted photo</button>
        <button class="fg-button" data-action="save_mask">Mask</button>
      </div></div>
    </div>
  </div>`;

function render({ model, el }) {
  const page = new Page(model, el, BODY);
  const maskButton = page.find(".fg-show-mask");
  const divider = page.find(".fg-comparison input");
  let isMaskRequested = false;

  // A photo without a result shows its mask, which is the usual cause.
  function renderLayout() {
    const hasResult = Boolean(model.get("view").after);
    const showsMask = isMaskRequested || !hasResult;
    page.find(".fg-columns").hidden = !model.get("mask_view").photo;
    page.find(".fg-mask").hidden = page.find(".fg-mask-help").hidden = !showsMask;
    page.find(".fg-comparison").hidden = page.find(".fg-captions").hidden = showsMask;
    page.find("[data-action=save_image]").hidden = !hasResult;
    maskButton.ariaPressed = showsMask;
  }

  function requestMask(isRequested) {
    isMaskRequested = isRequested;
    renderLayout();
  }

  connectPicker(page);
  connectMaskFrame(page);
  divider.oninput = () => page.find(".fg-comparison").style.setProperty("--fg-divider", `${divider.value}%`);
  maskButton.onclick = () => requestMask(!isMaskRequested);
  page.find(".fg-mask").addEventListener("pointerdown", () => requestMask(true));
  for (const type of ["input", "click"]) page.find("[data-controls=labels]").addEventListener(type, () => requestMask(false));
  page.watch("mask_view", renderLayout);
  page.watch("view", ({ before, after, captions = ["", ""], notice = "" }) => {
    setImage(page.find(".fg-before img"), before, `Before: ${captions[0]}`);
    setImage(page.find(".fg-after"), after, `After: ${captions[1]}`);
    page.root.querySelectorAll(".fg-captions span").forEach((caption, index) => (caption.textContent = captions[index]));
    page.find(".fg-notice").textContent = notice;
    renderLayout();
  });
}

export default { initialize, render };
