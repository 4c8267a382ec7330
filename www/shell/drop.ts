// A file that is dropped anywhere goes to the panel in view. Left to itself, the browser would open it in the page's place.
import { byId, say } from "./dom.js";

const NO_TAKER = "This panel takes no files. Drop a picture on Images, a sound on Speech, or a model on ONNX.";

function onFileDrag(type: "dragover" | "dragleave" | "drop", handle: (transfer: DataTransfer) => void): void {
  const listener = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    // The editor would paste the file into the visitor's script.
    event.stopPropagation();
    document.body.classList.toggle("dragging", type === "dragover");
    handle(event.dataTransfer);
  };
  addEventListener(type, listener, { capture: true });
}

onFileDrag("dragover", () => {});
onFileDrag("dragleave", () => {});
onFileDrag("drop", ({ files }) => {
  const chooser = document.querySelector<HTMLInputElement>("[role=tabpanel]:not([hidden]) [type=file]");
  if (chooser === null) return say(byId("device-problem"), NO_TAKER, true);
  chooser.files = files;
  chooser.dispatchEvent(new Event("change"));
});
