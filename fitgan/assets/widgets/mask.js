// A photo under its mask, which clicks and strokes edit. It follows page.js.
const MIN_STROKE_PIXELS = 8; // a shorter drag is a click
const MASK_FRAME = `<div class="fg-frame fg-mask"><img draggable="false"><img draggable="false"><svg aria-hidden="true"><polyline/></svg></div>`;
const MASK_HELP = "Click a part to add it to the mask or remove it. Drag to change only what the stroke touches.";
const MASK_BUTTONS = `
  <button class="fg-button" data-action="undo_mask_edit">Undo</button>
  <button class="fg-button" data-action="reset_mask">Reset</button>`;

// Converts `[x, y]` in `frame` to fractions of the width and height of `image`, which is scaled to fit the frame.
function toImageFractions(frame, image, [x, y]) {
  const scale = Math.min(frame.clientWidth / image.naturalWidth, frame.clientHeight / image.naturalHeight);
  return [0.5 + (x - frame.clientWidth / 2) / (scale * image.naturalWidth), 0.5 + (y - frame.clientHeight / 2) / (scale * image.naturalHeight)];
}

function connectMaskFrame(page) {
  const frame = page.find(".fg-mask");
  const [photo, overlay] = frame.children;
  let stroke = [];

  function setStroke(points) {
    stroke = points;
    frame.querySelector("polyline").setAttribute("points", points.join(" "));
  }

  frame.onpointerdown = (event) => {
    if (event.button || photo.hidden) return;
    frame.setPointerCapture(event.pointerId);
    setStroke([[event.offsetX, event.offsetY]]);
  };
  frame.onpointermove = (event) => stroke.length && setStroke([...stroke, [event.offsetX, event.offsetY]]);
  frame.onpointercancel = () => setStroke([]);
  frame.onpointerup = () => {
    if (!stroke.length) return;
    const isClick = stroke.every(([x, y]) => Math.hypot(x - stroke[0][0], y - stroke[0][1]) < MIN_STROKE_PIXELS);
    const points = (isClick ? stroke.slice(0, 1) : stroke).map((point) => toImageFractions(frame, photo, point));
    page.runAction("edit_mask", [page.model.get("mask_view").photo_id, points]);
    setStroke([]);
  };
  page.watch("mask_view", (view) => {
    setImage(photo, view.photo, view.name);
    setImage(overlay, view.overlay, "The garment's mask");
  });
}
