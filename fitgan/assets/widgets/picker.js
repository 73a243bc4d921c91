// Uploads a photo in chunks, or reports which thumbnail was selected. It follows page.js.
const CHUNK_BYTES = 2 ** 21;
const PICKER = `
  <div class="fg-picker">
    <label class="fg-drop"><input type="file" accept="image/*,.heic,.heif"><b>Upload a photo</b> <span>or drop one here</span></label>
    <div class="fg-thumbnails" role="group" aria-label="Photos"></div>
    <button class="fg-button" data-action="advance_thumbnails">Other photos</button>
  </div>`;

function connectPicker(page) {
  const input = page.find(".fg-drop input");

  async function uploadFile(file) {
    if (!file) return;
    const data = file.size > page.model.get("max_upload_bytes") ? new ArrayBuffer(0) : await file.arrayBuffer();
    for (let offset = 0; offset === 0 || offset < data.byteLength; offset += CHUNK_BYTES) {
      page.runAction("receive_chunk", [file.name, file.size, offset], [data.slice(offset, offset + CHUNK_BYTES)]);
    }
    input.value = "";
  }

  input.onchange = () => uploadFile(input.files[0]);
  page.root.ondragover = (event) => event.preventDefault();
  page.root.ondrop = (event) => {
    event.preventDefault();
    if (!page.find(".fg-drop").hidden) uploadFile(event.dataTransfer.files[0]);
  };
  page.watch("thumbnails", (thumbnails) => {
    const buttons = thumbnails.map(({ index, name, image }) =>
      createElement("button", { title: name, onclick: () => page.runAction("select_photo", [index]) }, setImage(new Image(), image, name)));
    replaceItems(page.find(".fg-thumbnails"), buttons);
    page.find("[data-action=advance_thumbnails]").hidden = page.model.get("photo_count") <= buttons.length;
  });
}
