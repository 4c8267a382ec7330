// The Benchmark panel: each case on the CPU, then on WebGPU.
import type { Device } from "margay";
import { DEVICE_NAMES, describe, probe } from "../shell/device.js";
import { attempt, bar, byId, duration, html, say, whileBusy } from "../shell/dom.js";
import { Client } from "../work/client.js";
import { CASES, type Size } from "./cases.js";
import type { Timing } from "./jobs.js";

const DEVICES: Device[] = ["cpu", "webgpu"];
const TOLERANCE = 1e-3;

const client = new Client("benchmark");
const [start, stop] = ["benchmark-run", "benchmark-stop"].map(byId<HTMLButtonElement>);
const [status, menu] = [byId("benchmark-status"), byId<HTMLSelectElement>("benchmark-size")];
/** Those that work, as far as is known. */
let devices = DEVICES;
let controller = new AbortController();

type Row = Partial<Record<Device, Timing>>;

function verdict({ cpu, webgpu }: Row): HTMLElement {
  if (cpu === undefined || webgpu === undefined) return html("p", { class: "verdict" });
  if (!(Math.abs(webgpu.checksum / cpu.checksum - 1) < TOLERANCE))
    return html("p", { class: "verdict error" }, "The results differ");
  const [winner, ratio] =
    cpu.ms < webgpu.ms ? (["cpu", webgpu.ms / cpu.ms] as const) : (["webgpu", cpu.ms / webgpu.ms] as const);
  return html(
    "p",
    { class: `verdict ${winner}` },
    `${DEVICE_NAMES[winner]} ${ratio.toFixed(ratio < 10 ? 1 : 0)}× faster`,
  );
}

/** What a case gets through in a second. */
function rate({ cpu }: Row, [count, unit]: [number, string]): HTMLElement {
  const compact = { notation: "compact", compactDisplay: "long", maximumSignificantDigits: 2 } as const;
  const text = cpu === undefined ? "" : `${((1000 * count) / cpu.ms).toLocaleString("en", compact)} ${unit}/s`;
  return html("p", { class: "verdict cpu" }, text);
}

/** Two devices are compared case by case. With one there is nothing to compare but the cases, by their times. */
function draw(rows: Row[], size: Size): void {
  const compares = devices.length > 1;
  const longest = Math.max(...rows.map(({ cpu }) => cpu?.ms ?? 0));
  const items = CASES.map(({ title, sizes, describe, work }, at) => {
    const row = rows[at] ?? {};
    const best = Math.min(...devices.map((device) => row[device]?.ms ?? Infinity));
    const bars = devices.flatMap((device) => {
      const ms = row[device]?.ms;
      return [
        html("span", {}, DEVICE_NAMES[device]),
        bar(ms === undefined ? 0 : compares ? best / ms : ms / longest, device),
        html("span", { class: `value ${device}` }, ms === undefined ? "–" : duration(ms)),
      ];
    });
    const name = html("div", {}, html("h3", {}, title), html("small", {}, describe(sizes[size])));
    const summary = compares ? verdict(row) : rate(row, work(sizes[size]));
    return html("li", { class: "case" }, name, html("div", { class: "bars" }, ...bars), summary);
  });
  byId("chart").replaceChildren(...items);
  byId("benchmark-title").textContent = compares ? "Your CPU against your GPU" : "What your CPU gets through";
  byId("benchmark-key").textContent = compares ? "A longer bar is faster." : "A longer bar took longer.";
}

/** The devices that work, each described under the chart. */
async function findDevices(): Promise<Device[]> {
  const found = await Promise.allSettled(DEVICES.map(probe));
  const lines = found.map((result, at) => {
    const text = result.status === "fulfilled" ? describe(result.value) : "not available in this browser";
    return html("li", {}, html("b", {}, DEVICE_NAMES[DEVICES[at]]), `: ${text}`);
  });
  byId("benchmark-devices").replaceChildren(...lines);
  return DEVICES.filter((_, at) => found[at].status === "fulfilled");
}

async function run(signal: AbortSignal): Promise<void> {
  const [rows, size] = [CASES.map((): Row => ({})), menu.value as Size];
  draw(rows, size);
  say(status, "Starting…");
  devices = await findDevices();
  for (const [at, { title }] of CASES.entries()) {
    for (const device of devices) {
      say(status, `${title} on ${DEVICE_NAMES[device]}…`);
      rows[at][device] = await client.call("measure", device, { at, size }, { signal });
      draw(rows, size);
    }
  }
  say(status, "Done.");
}

start.addEventListener("click", () =>
  whileBusy(start, stop, async () => {
    controller = new AbortController();
    menu.disabled = true;
    await attempt(status, () => run(controller.signal));
    client.close();
    menu.disabled = false;
  }),
);
stop.addEventListener("click", () => {
  controller.abort();
  client.close();
});
menu.addEventListener("change", () => draw([], menu.value as Size));
draw([], menu.value as Size);
