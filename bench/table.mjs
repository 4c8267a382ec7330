// Turns a report into a Markdown table.
import { CASES } from "./cases.mjs";
import { largeCases } from "./large-cases.mjs";

const ROWS = { ...CASES, ...largeCases(1) };
const round3 = (value) => Number(value.toPrecision(3));
export const duration = (ms) =>
  ms < 0.01 ? `${round3(ms * 1e6)} ns` : ms < 1 ? `${round3(ms * 1e3)} us` : `${round3(ms)} ms`;
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
/** Pairs the rounds, because a shared machine's speed drifts between them. */
export const speedUp = (peer, ours) => median(ours.roundsMs.map((ms, i) => (peer.roundsMs[i] ?? peer.ms) / ms));
const isOurs = (lib) => lib.startsWith("margay");

/** The name of a row's fastest peer. On WebGPU, one that dispatched nothing does not count. */
export function bestPeer(row) {
  const peers = Object.keys(row).filter((lib) => !isOurs(lib) && row[lib].status === "ok" && row[lib].dispatches !== 0);
  return peers.sort((a, b) => row[a].ms - row[b].ms)[0];
}

/** What the targets are set on: a kernel's result is freed as the peers free theirs, and no other row frees anything. */
export function standing(name, row) {
  const isKernel = name in ROWS && ROWS[name].lr === undefined;
  const [ours, peer] = [row[isKernel ? "margay-tidy" : "margay"], bestPeer(row)];
  if (!ours?.ms || peer === undefined) return undefined;
  const unfreed = isKernel && row.margay?.ms ? speedUp(row.margay, ours) : undefined;
  return { name, isKernel, ms: ours.ms, peer, peerMs: row[peer].ms, speedUp: speedUp(row[peer], ours), unfreed };
}

export const geometricMean = (values) => Math.exp(values.reduce((sum, x) => sum + Math.log(x), 0) / values.length);

function summary(results) {
  const rows = Object.entries(results).flatMap(([name, row]) => standing(name, row) ?? []);
  const kernels = rows.filter((row) => row.isKernel);
  if (kernels.length === 0) return [];
  const list = (chosen, key) => chosen.map((row) => `${row.name} ${row[key].toFixed(2)}x`).join(", ") || "none";
  const [behind, dear] = [rows.filter((row) => row.speedUp < 1), kernels.filter((row) => row.unfreed > 1.5)];
  return [
    `Geometric mean of ${kernels.length} kernel rows: ${geometricMean(kernels.map((row) => row.speedUp)).toFixed(2)}x.`,
    `Behind a peer: ${list(behind, "speedUp")}.`,
    ...(kernels[0].unfreed ? [`Freeing nothing costs over 1.5x: ${list(dear, "unfreed")}.`] : []),
    "",
  ];
}

function resultsTable({ libs, results }, threads, heading) {
  const names = Object.keys(libs),
    ours = names.filter(isOurs),
    notes = [];
  const rows = Object.entries(results).map(([name, row]) => {
    const cells = names.map((lib) => {
      const { status, ms, cores, error, relError } = row[lib];
      if (status === "ok") return duration(ms) + (threads > 1 ? ` (${cores.toFixed(1)})` : "");
      if (status === "unsupported") return "-";
      notes.push(`${name}, ${lib}: ${error ?? `relative error ${relError}`}`);
      return status.toUpperCase();
    });
    const best = bestPeer(row);
    const rate = row[best]?.gflops ? ` ${row[best].gflops.toFixed(1)} GFLOP/s` : "";
    const speedUps = ours.map((lib) => (best && row[lib].ms ? `${speedUp(row[best], row[lib]).toFixed(2)}x` : "-"));
    return [name, ...cells, best ? best + rate : "-", ...speedUps, shareOfLimit(ours.map((lib) => row[lib]))];
  });
  const head = [heading, ...names, "best peer", ...ours.map((lib) => `${lib} speed-up`), "share of the limit"];
  return rows.length > 0 ? [...table(head, rows), ...notes] : [];
}

/** What each library's call costs the page's thread, and how many kernels it starts. */
function hostTable({ libs, results }) {
  const names = Object.keys(libs);
  const cell = ({ status, dispatches, hostMs }) =>
    status === "ok" ? `${round3(dispatches)}, ${duration(hostMs)}` : "-";
  const rows = Object.entries(results).map(([name, row]) => [name, ...names.map((lib) => cell(row[lib]))]);
  return table(["dispatches and host time, a step or an op", ...names], rows);
}

function titleOf({ cpu, engine, threads, gpu, shrink, inFlight }) {
  if (!gpu) return `${cpu}, ${engine}, ${threads} thread(s)${threads > 1 ? "; in brackets: CPU time / wall time" : ""}`;
  const caveat = gpu.software ? `. This is a SOFTWARE adapter on ${cpu}: its times are not a GPU's` : "";
  const calls = inFlight > 1 ? `${inFlight} calls in flight` : "one call at a time";
  const sizes = shrink > 1 ? `, the large rows' dims divided by ${shrink}` : "";
  return `WebGPU on ${gpu.name}, ${engine}, ${calls}${sizes}${caveat}`;
}

export function formatReport(report) {
  const { threads, gpu, libs, results, models, peak, startup } = report;
  const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;
  return [
    titleOf(report),
    "",
    ...resultsTable({ libs, results }, threads, gpu?.software ? "case, on a software adapter" : "case"),
    ...summary(results),
    ...(gpu ? hostTable(report) : []),
    ...resultsTable(models, threads, "a text, or a token"),
    ...resultsTable(report.programs, threads, "a whole program"),
    ...(peak
      ? [`The Q4_0 model peaks at ${megabytes(peak.bytes)} resident; its file has ${megabytes(peak.fileBytes)}.`, ""]
      : []),
    ...(startup ? startupTable(startup) : []),
  ].join("\n");
}

/** How much faster each library runs with the threads of `more` than with those of `fewer`. */
export function formatScaling(fewer, more) {
  const tableOf = (before, after) => {
    const names = Object.keys(after.libs);
    const gain = (a, b) => (a.ms && b.ms ? `${speedUp(a, b).toFixed(2)}x` : "-");
    const rows = Object.entries(after.results).map(([name, row]) => [
      name,
      ...names.map((lib) => gain(before.results[name][lib], row[lib])),
    ]);
    return rows.length > 0 ? table([`${more.threads} threads over ${fewer.threads}`, ...names], rows) : [];
  };
  return [
    ...tableOf(fewer, more),
    ...tableOf(fewer.models, more.models),
    ...tableOf(fewer.programs, more.programs),
  ].join("\n");
}

/** Our best time as a share of the limit that was measured beside it, and that limit. */
function shareOfLimit(cells) {
  const [{ bestMs, limit, gflops, ms } = {}] = cells.filter((cell) => cell.limit).sort((a, b) => a.bestMs - b.bestMs);
  if (!limit) return "-";
  const computes = gflops && (gflops * 1e6 * ms) / limit.flopsPerMs >= 0.999 * limit.ms;
  const rate = computes ? `${round3(limit.flopsPerMs / 1e6)} GFLOP/s` : `${round3(limit.bytesPerMs / 1e6)} GB/s`;
  return `${Math.round((100 * limit.ms) / bestMs)}% of ${rate}`;
}

export function table(head, rows) {
  const widths = head.map((_, i) => Math.max(...[head, ...rows].map((row) => row[i].length)));
  const line = (row) => `| ${row.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`;
  return [line(head), line(widths.map((width) => "-".repeat(width))), ...rows.map(line), ""];
}

function startupTable(startup) {
  const ratio = (value, ours) => `${(value / ours).toFixed(2)}x`;
  const rows = Object.entries(startup).map(([lib, { ms, bytes }]) => [
    lib,
    duration(ms),
    ratio(ms, startup.margay.ms),
    `${Math.round(bytes / 1024)} KB`,
    ratio(bytes, startup.margay.bytes),
  ]);
  return table(["library", "import to first result", "over margay", "download, gzipped", "over margay"], rows);
}
