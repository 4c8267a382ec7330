// The Train panel.
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { attempt, bar, byId, html, say, whole } from "../shell/dom.js";
import { linePlot, logScale } from "../shell/plot.js";
import { Client } from "../work/client.js";
import type { Report } from "./jobs.js";
import source from "./network.ts?raw";
import { digitCanvas, Pad } from "./pad.js";
import { GALLERY, PIXELS, STEPS } from "./plan.js";

const client = new Client("train");
const folder = new URL("mnist/", document.baseURI).href;
const [toggle, status, chooser] = [byId("train-toggle"), byId("train-status"), byId<HTMLInputElement>("train-file")];
const pad = new Pad(byId("pad"), byId("pad-cursor"), classify);

let samples: { pixels: Uint8Array; labels: Uint8Array } | undefined;
let nextSample = 0;
let steps = 0;
let speed: { device: string; value: number } | undefined;
/** The run in progress. A newer one, or none, makes its loop end. */
let running: object | undefined;
let isClassifying = false;
let isStale = false;

const sample = (at: number) => samples?.pixels.subarray(at * PIXELS, (at + 1) * PIXELS);

function showProbabilities(probabilities?: number[]): void {
  const best = probabilities?.indexOf(Math.max(...probabilities)) ?? -1;
  const rows = Array.from({ length: 10 }, (_, digit) => {
    const share = probabilities?.[digit] ?? 0;
    const text = html("span", { class: "value" }, probabilities ? `${Math.round(100 * share)}%` : "–");
    return html("li", { class: digit === best ? "best" : "" }, html("b", {}, `${digit} `), bar(share), text);
  });
  byId("probabilities").replaceChildren(...rows);
  const [guess, text] = [byId("guess"), best < 0 ? "–" : String(best)];
  // A screen reader would announce the same digit again.
  if (guess.textContent !== text) guess.textContent = text;
  byId("pad-hint").hidden = probabilities !== undefined;
}

/** Keeps one request in flight, however fast the pen moves. */
async function classify(): Promise<void> {
  isStale = true;
  if (isClassifying) return;
  isClassifying = true;
  await attempt(status, async () => {
    while (isStale) {
      isStale = false;
      const pixels = pad.pixels();
      showProbabilities(pixels && (await client.call("classify", await deviceInUse(), pixels)));
    }
  });
  isClassifying = false;
}

function showLosses(losses: number[]): void {
  // The window widens as the curve flattens.
  const smooth = losses.map((_, at) => {
    const recent = losses.slice(at - Math.min(at >> 3, 50), at + 1);
    return recent.reduce((sum, loss) => sum + loss) / recent.length;
  });
  const scale = logScale(Math.min(STEPS, Math.max(50, Math.ceil(losses.length / 50) * 50)));
  byId("loss-plot").replaceChildren(linePlot({ faint: losses, line: smooth }, scale, "The loss at each step"));
  byId("loss").textContent = smooth.at(-1)?.toFixed(3) ?? "–";
}

function showGuesses(guesses: number[]): void {
  for (const [at, item] of [...byId("gallery").children].entries()) {
    const isRight = guesses[at] === samples?.labels[at];
    item.className = isRight ? "right" : "wrong";
    (item.lastElementChild as Element).textContent = `${guesses[at]} ${isRight ? "✓" : "✗"}`;
  }
}

function show({ device, losses, guesses, imagesPerSecond, score }: Report): void {
  steps = losses.length;
  byId("step").textContent = whole(steps);
  showLosses(losses);
  showGuesses(guesses);
  if (imagesPerSecond !== undefined) {
    const before = speed?.device === device && steps > 8 ? speed.value : imagesPerSecond;
    speed = { device, value: 0.8 * before + 0.2 * imagesPerSecond };
    byId("speed").textContent = whole(speed.value);
    byId("speed-note").textContent = `images/s on ${DEVICE_NAMES[device]}`;
  }
  if (score !== undefined) {
    byId("accuracy").textContent = `${((100 * score.correct) / score.count).toFixed(1)}%`;
    byId("accuracy-note").textContent = `of ${whole(score.count)} test images`;
  }
  if (steps === 0) for (const id of ["speed", "accuracy"]) byId(id).textContent = "–";
  setRunning(running);
  classify();
}

function setRunning(run: object | undefined): void {
  running = run;
  toggle.textContent = run ? "Pause" : steps === 0 ? "Train" : steps < STEPS ? "Resume" : "Train again";
}

async function reset(): Promise<void> {
  const device = await deviceInUse();
  if (samples === undefined) {
    samples = await client.call("samples", device, folder);
    const item = (at: number) => html("li", {}, digitCanvas(sample(at) as Uint8Array), html("span", {}));
    byId("gallery").replaceChildren(...Array.from({ length: GALLERY }, (_, at) => item(at)));
  }
  show(await client.call("reset", device, folder));
}

async function train(): Promise<void> {
  const run = {};
  setRunning(run);
  say(status, "Training…");
  try {
    if (steps === STEPS) await reset();
    while (running === run && steps < STEPS) show(await client.call("train", await deviceInUse(), folder));
    if (running === run) say(status, "Done. Now draw a digit.");
  } finally {
    if (running === run) setRunning(undefined);
  }
}

async function pause(): Promise<void> {
  if (running === undefined) return;
  setRunning(undefined);
  show(await client.call("test", await deviceInUse(), folder));
  if (running === undefined) say(status, "Paused.");
}

const on = (id: string, type: string, work: () => Promise<void>): void =>
  byId(id).addEventListener(type, () => attempt(status, work));

on("train-toggle", "click", () => (running ? pause() : train()));
// Training would spoil the timings.
on("benchmark-run", "click", pause);
on("train-reset", "click", async () => {
  setRunning(undefined);
  await reset();
  say(status, "The network is untrained.");
});
on("train-save", "click", async () => {
  const bytes = await client.call("save", await deviceInUse(), undefined);
  const url = URL.createObjectURL(new Blob([bytes as BlobPart]));
  html("a", { href: url, download: "mnist.safetensors" }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  say(status, `Saved mnist.safetensors, ${whole(bytes.length / 1000)} kB.`);
});
on("train-load", "click", async () => chooser.click());
on("train-file", "change", async () => {
  const file = chooser.files?.[0];
  chooser.value = "";
  if (file === undefined) return;
  setRunning(undefined);
  show(await client.call("load", await deviceInUse(), { folder, file }));
  say(status, `Loaded ${file.name}.`);
});
on("pad-clear", "click", async () => pad.replace());
on("pad-sample", "click", async () => pad.replace(sample(nextSample++ % (samples?.labels.length ?? 1))));

byId("train-source").textContent = source;
byId("step-note").textContent = `of ${whole(STEPS)} steps`;
showLosses([]);
showProbabilities();
attempt(status, async () => {
  await reset();
  if (running === undefined) say(status, "The network is untrained.");
});
