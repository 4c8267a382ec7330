// Runs the work in the page, or with `?worker` in a worker, and leaves the outcome for the test to find.
import { work } from "./work.mjs";

const query = new URLSearchParams(location.search);

function inWorker(modelPlace) {
  const worker = new Worker(new URL("./worker.mjs", import.meta.url), { type: "module" });
  worker.postMessage(modelPlace);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = (event) => reject(event.message);
  });
}

globalThis.outcome = (query.has("worker") ? inWorker : work)(query.get("model"));
