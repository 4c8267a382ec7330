// The Train panel.
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { attempt, bar, byId, html, say, whole } from "../shell/dom.js";
import { linePlot } from "../shell/plot.js";
import { LOG_SCALE } from "../shell/scale.js";
import { Client } from "../work/client.js";
import { download, forgetDownloads, hasArrived, type PieceName } from "./downloads.js";
import type { Report } from "./jobs.js";
import source from "./network.ts?raw";
import { digitCanvas, Pad } from "./pad.js";
import { GALLERY, NO_DIGITS, PIECES, PIXELS, STEPS, STEPS_A_PIECE } from "./plan.js";

const client = new Client("train");
const UNTRAINED = "The network is untrained.";
const FIRST_TEST: PieceName = "t10k-0";
const ALL_TESTS = Array.from({ length: PIECES }, (_, at): PieceName => `t10k-${at}`);
const [toggle, status, chooser] = [byId("train-toggle"), byId("train-status"), byId<HTMLInputElement>("train-file")];
const pad = new Pad(byId("pad"), byId("pad-cursor"), classify);

let samples: { pixels: Uint8Array; labels: Uint8Array } | undefined;
let nextSample = 0;
let steps = 0;
let speed: { device: string; value: number } | undefined;
let isRunning = false;
/** Whether the run has ended, with its test on the whole test set. */
let isDone = false;
/** Stands for the visitor's latest request. An earlier one that is still waiting gives up. */
let latest = {};
/** The last piece whose successor has been asked for. */
let prefetched = -1;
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
  const room = Math.min(STEPS, Math.max(50, Math.ceil(losses.length / 50) * 50));
  byId("loss-plot").replaceChildren(
    linePlot({ faint: losses, line: smooth }, LOG_SCALE, room, "The loss at each step"),
  );
  byId("loss").textContent = smooth.at(-1)?.toFixed(3) ?? "–";
}

function showGuesses(guesses: number[]): void {
  if (guesses.length === 0) return;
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
    byId("accuracy-note").textContent = `accuracy on ${whole(score.count)} test images`;
  }
  setRunning(isRunning);
  classify();
}

/** Clears what was measured of a network that has been replaced. */
function forgetFigures(): void {
  [speed, isDone] = [undefined, false];
  for (const id of ["speed", "accuracy"]) byId(id).textContent = "–";
  byId("speed-note").textContent = "images/s";
  byId("accuracy-note").textContent = "test accuracy";
}

function setRunning(runs: boolean): void {
  isRunning = runs;
  toggle.textContent = runs ? "Pause" : steps === 0 ? "Train" : isDone ? "Train again" : "Resume";
}

/** What one request can do. Once a later request has come, it says nothing, and its next download ends it. */
interface Turn {
  isLatest(): boolean;
  say(text: string): void;
  /** Downloads pieces, and says so if it has to wait. */
  need(...names: PieceName[]): Promise<File[]>;
}

/** Runs a request in place of whatever is in progress. */
function request(work: (turn: Turn) => Promise<void>): Promise<void> {
  const own = {};
  latest = own;
  const isLatest = (): boolean => latest === own;
  const tell = (text: string): void => void (isLatest() && say(status, text));
  async function need(...names: PieceName[]): Promise<File[]> {
    const [before, waits] = [status.textContent ?? "", !names.every(hasArrived)];
    if (waits) tell("Downloading the digits…");
    const files = await Promise.all(names.map(download));
    if (samples === undefined && names[0] === FIRST_TEST) await showSamples(files[0]);
    if (!isLatest()) throw own;
    if (waits) tell(before);
    return files;
  }
  setRunning(false);
  return attempt(status, () =>
    work({ isLatest, say: tell, need }).catch((error) => {
      if (error.message === NO_DIGITS) forgetDownloads();
      if (!isLatest()) return;
      setRunning(false);
      throw error;
    }),
  );
}

async function showSamples(file: File): Promise<void> {
  samples = await client.call("samples", await deviceInUse(), file);
  const item = (at: number) => html("li", {}, digitCanvas(sample(at) as Uint8Array), html("span", {}));
  byId("gallery").replaceChildren(...Array.from({ length: GALLERY }, (_, at) => item(at)));
}

/** The first piece of the test set, if there is no need to wait for it. */
const testsAtHand = ({ need }: Turn): Promise<File[]> => (hasArrived(FIRST_TEST) ? need(FIRST_TEST) : need());

async function restart(tests: File[]): Promise<void> {
  const report = await client.call("reset", await deviceInUse(), tests);
  forgetFigures();
  show(report);
}

async function train(turn: Turn): Promise<void> {
  setRunning(true);
  turn.say("Training…");
  if (isDone) await restart(await testsAtHand(turn));
  while (steps < STEPS) {
    const at = Math.floor(steps / STEPS_A_PIECE);
    const [first, file] = await turn.need(FIRST_TEST, `train-${at}`);
    // The next piece downloads meanwhile. If that fails, it is tried again when it is needed.
    if (at + 1 < PIECES && prefetched !== at) download(`train-${at + 1}`).catch(() => {});
    prefetched = at;
    show(await client.call("train", await deviceInUse(), { at, file, tests: [first] }));
  }
  turn.say("Testing on all the test images…");
  const report = await client.call("test", await deviceInUse(), await turn.need(...ALL_TESTS));
  isDone = report.losses.length === STEPS;
  show(report);
  if (turn.isLatest()) setRunning(false);
  turn.say("Done. Now draw a digit.");
}

async function pause(turn: Turn): Promise<void> {
  turn.say("Pausing…");
  const [device, tests] = [await deviceInUse(), await testsAtHand(turn)];
  // A stretch of training that is under way ends first.
  const report = await client.call("look", device, []);
  if (report.losses.length > 0 && !isDone) show(await client.call("test", device, tests));
  turn.say(isDone ? "Done. Now draw a digit." : "Paused.");
}

async function load(turn: Turn, file: File): Promise<void> {
  turn.say("Loading…");
  const report = await client.call("load", await deviceInUse(), { file, tests: await turn.need(FIRST_TEST) });
  forgetFigures();
  show(report);
  turn.say(`Loaded ${file.name}.`);
}

const on = (id: string, type: string, work: () => Promise<void>): void =>
  byId(id).addEventListener(type, () => attempt(status, work));

on("train-toggle", "click", () => request(isRunning ? pause : train));
// Training would spoil the timings.
on("benchmark-run", "click", async () => (isRunning ? request(pause) : undefined));
on("train-reset", "click", () =>
  request(async (turn) => {
    await restart(await testsAtHand(turn));
    turn.say(UNTRAINED);
  }),
);
on("train-save", "click", async () => {
  const bytes = await client.call("save", await deviceInUse(), undefined);
  const url = URL.createObjectURL(new Blob([bytes as BlobPart]));
  html("a", { href: url, download: "mnist.safetensors" }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  // While a run goes on, the status line is the run's.
  if (!isRunning) say(status, `Saved mnist.safetensors, ${whole(bytes.length / 1000)} kB.`);
});
on("train-load", "click", async () => chooser.click());
on("train-file", "change", async () => {
  const file = chooser.files?.[0];
  chooser.value = "";
  if (file !== undefined) await request((turn) => load(turn, file));
});
on("pad-clear", "click", async () => pad.replace());
on("pad-sample", "click", async () => pad.replace(sample(nextSample++ % (samples?.labels.length ?? 1))));

byId("train-source").textContent = source;
byId("step-note").textContent = `of ${whole(STEPS)} steps`;
showLosses([]);
showProbabilities();
request(async (turn) => {
  show(await client.call("look", await deviceInUse(), await turn.need(FIRST_TEST)));
  turn.say(UNTRAINED);
});
