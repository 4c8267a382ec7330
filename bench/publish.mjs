// Makes the table and the chart of `docs/performance.md` from the output of `npm run bench -- --json` on each host:
// `node bench/publish.mjs node20.json node24.json chromium.json`. It prints the table, and writes the chart.
import { readFileSync, writeFileSync } from "node:fs";
import { duration, geometricMean, standing, table } from "./table.mjs";

const linesOf = (file) => readFileSync(file, "utf8").trim().split("\n");
const runs = process.argv
  .slice(2)
  .flatMap((file) => linesOf(file).map((line) => JSON.parse(line)))
  .map(({ engine, threads, results, models }) => ({
    host: engine.replace(/v?(\d+)\..*/, "$1"),
    threads,
    rows: Object.entries({ ...results, ...models.results }).flatMap(([name, row]) => standing(name, row) ?? []),
  }));
const [{ rows }] = runs;
const rowOf = (run, name) => run.rows.find((row) => row.name === name);
const times = (ratio) => (ratio === undefined ? "" : `${ratio.toFixed(ratio < 10 ? 2 : 0)}×`);

function markdown() {
  const head = ["case", "margay", "fastest peer", ...runs.map(({ host, threads }) => `${host}, ${threads}`)];
  const lines = rows.map(({ name, ms, peer, peerMs }) => [
    `\`${name}\``,
    duration(ms),
    `${peer}, ${duration(peerMs)}`,
    ...runs.map((run) => times(rowOf(run, name)?.speedUp)),
  ]);
  const means = runs.map((run) => geometricMean(run.rows.filter((row) => row.isKernel).map((row) => row.speedUp)));
  return table(head, [...lines, ["kernel rows, geometric mean", "", "", ...means.map(times)]])
    .join("\n")
    .replaceAll(" us", " µs");
}

const [LEFT, TOP, DOUBLING, LINE] = [130, 56, 72, 17];
const TICKS = [0.5, 1, 2, 4, 8, 16, 32, 64, 128];
const COLOURS = ["#0072b2", "#009e73", "#d55e00"];

function chart() {
  const hosts = [...new Set(runs.map((run) => run.host))];
  const sorted = rows.toSorted((a, b) => b.speedUp - a.speedUp);
  const x = (ratio) => Math.round(LEFT + DOUBLING * Math.log2(ratio / TICKS[0]));
  const [width, height] = [x(TICKS.at(-1)) + 24, TOP + LINE * sorted.length + 8];
  const text = (left, top, anchor, words) => `<text x="${left}" y="${top}" text-anchor="${anchor}">${words}</text>`;
  const line = (x1, y1, x2, y2, colour) => `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="${colour}"/>`;
  const dot = (left, top, { host, threads }) => {
    const colour = COLOURS[hosts.indexOf(host) % COLOURS.length];
    return `<circle cx="${left}" cy="${top}" r="3.5" stroke="${colour}" fill="${threads === 1 ? colour : "none"}"/>`;
  };
  const legend = hosts.map(
    (host, at) => dot(20 + 110 * at, 14, { host, threads: 1 }) + text(30 + 110 * at, 18, "start", host),
  );
  const grid = TICKS.map(
    (tick) =>
      line(x(tick), TOP - 8, x(tick), height - 8, tick === 1 ? "#222" : "#ddd") +
      text(x(tick), TOP - 14, "middle", `${tick}×`),
  );
  const cases = sorted.map(({ name }, at) => {
    const y = TOP + LINE * at;
    const dots = runs.flatMap((run) => (rowOf(run, name) ? dot(x(rowOf(run, name).speedUp), y, run) : []));
    return line(LEFT, y, width - 24, y, "#f0f0f0") + text(LEFT - 8, y + 4, "end", name) + dots.join("");
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12">`,
    "<title>Speed-up over the fastest peer</title>",
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...legend,
    text(width - 12, 18, "end", "filled: one thread; hollow: more"),
    ...grid,
    ...cases,
    "</svg>\n",
  ].join("\n");
}

console.log(markdown());
writeFileSync(new URL("../docs/performance.svg", import.meta.url), chart());
