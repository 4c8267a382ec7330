// The Playground panel. Each run gets a new worker, so it starts clean and can always be stopped.
import manual from "virtual:manual-examples";
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { attempt, byId, duration, html, say, whileBusy } from "../shell/dom.js";
import { recall, remember } from "../shell/memory.js";
import { Client } from "../work/client.js";
import { Editor } from "./editor.js";
import { render } from "./output.js";

const TITLES = {
  autograd: "Autograd",
  line: "Fit a line",
  tensors: "Tensors",
  classifier: "Train a classifier",
  attention: "Attention",
  mandelbrot: "Mandelbrot, compiled",
  catniff: "A catniff script",
  error: "A mistake",
  endless: "An endless loop",
};
const sources = import.meta.glob<string>("./examples/*.ts", { query: "?raw", import: "default", eager: true });
const originals = new Map([
  ...Object.keys(TITLES).map((id) => [id, sources[`./examples/${id}.ts`]] as const),
  ...manual.flatMap(({ examples }) => examples.map(({ id, source }) => [id, source] as const)),
]);

const [output, status, menu] = [byId("output"), byId("playground-status"), byId<HTMLSelectElement>("example")];
const [start, stop, restore] = ["run", "stop", "restore"].map((name) => byId<HTMLButtonElement>(`playground-${name}`));
const original = (): string => originals.get(menu.value) ?? "";
const client = new Client("playground");
let members: Promise<Record<string, string[]>> | undefined;
let running = Promise.resolve();
let stopping = new AbortController();

const editor = new Editor(byId("editor"), {
  onRun: runInView,
  onEdit(text) {
    restore.hidden = text === original();
    if (remember(`script ${menu.value}`, restore.hidden ? undefined : text)) return;
    say(status, "This browser will not store the script, so it will be lost when the page closes.", true);
  },
  members() {
    const asked = new Client("playground");
    members ??= asked.call("members", "cpu", undefined).finally(() => asked.close());
    return members;
  },
});

async function runScript(signal: AbortSignal): Promise<void> {
  const source = editor.text;
  output.replaceChildren();
  editor.markError();
  say(status, "Running…");
  const { device, ms, error } = await client
    .call("run", await deviceInUse(), source, { signal, onEvent: (item) => output.append(render(item)) })
    .finally(() => client.close());
  say(status, `${error ? "Failed after" : "Finished in"} ${duration(ms)} on ${DEVICE_NAMES[device]}.`);
  if (error === undefined) return;
  const place =
    error.line === undefined ? "" : `\nLine ${error.line}: ${source.split("\n")[error.line - 1]?.trim() ?? ""}`;
  output.append(html("pre", { class: "error" }, error.text, html("small", {}, place.slice(0, 300))));
  output.scrollTop = output.scrollHeight;
  if (editor.text === source) editor.markError(error.line, error.text);
}

function halt(): void {
  stopping.abort();
  client.close();
}

/** Stops any script that is running, and runs the editor's. */
function run(): void {
  halt();
  stopping = new AbortController();
  const { signal } = stopping;
  running = running.then(() => whileBusy(start, stop, () => attempt(status, () => runScript(signal))));
}

/** Where the output lies below the editor, it is brought on to the screen, along with Stop. */
function runInView(): void {
  run();
  if (output.getBoundingClientRect().top > innerHeight - 100) byId("playground-panel").scrollIntoView();
}

/** Each example keeps the visitor's edits. Only one without any runs by itself. */
function openExample(runs: boolean): void {
  const edited = recall(`script ${menu.value}`);
  remember("example", menu.value);
  editor.open(edited ?? original());
  restore.hidden = edited === undefined;
  if (runs && edited === undefined) {
    run();
    return;
  }
  halt();
  running = running.then(() => {
    output.replaceChildren();
    say(status, edited === undefined ? "Press Run." : "This is your edited script. Press Run.");
  });
}

export function showExample(id: string): void {
  menu.value = id;
  openExample(true);
}

menu.append(...Object.entries(TITLES).map(([value, title]) => html("option", { value }, title)));
for (const { label, examples } of manual) {
  const options = examples.map(({ id, title }) => html("option", { value: id }, title));
  menu.append(html("optgroup", { label: `Manual: ${label}` }, ...options));
}

// A link names an example, and never holds code. The name then leaves the address, so that a reload keeps a later choice.
const linked = new URLSearchParams(location.search).get("example");
if (linked !== null) history.replaceState(null, "", location.pathname + location.hash);
menu.value = [linked, recall("example")].find((id) => originals.has(id ?? "")) ?? menu.value;
menu.addEventListener("change", () => openExample(true));
start.addEventListener("click", runInView);
stop.addEventListener("click", halt);
restore.addEventListener("click", () => {
  editor.text = original();
  start.focus();
});
openExample(menu.value !== "endless");
if (linked !== null && !originals.has(linked))
  say(byId("device-problem"), "That link names no example of this page.", true);
