// Runs the fuzz targets. A target is a module directly in `tests/fuzz`, which exports:
//
//   run(random, { index, count, log })  one case, perhaps async; it throws on a finding. `random` is in `random.mjs`,
//                                       `count(name)` adds to the report's tally, and `log(text)` prints when verbose.
//   finish({ tally, cases, count })     optional: checks after the last case, and clearing up.
//   budgets                             `{ quick, soak, full }`, each `{ cases }` or `{ seconds }` of CPU time.
//   flags                               optional: for the Node process.
//   hangSeconds                         optional: the CPU time after which a case has hung.
//
// The runner imports a target to read its budgets, so a target does costly set-up in its first case.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const FOLDER = new URL("..", import.meta.url);
const CHILD = fileURLToPath(new URL("child.mjs", import.meta.url));
const HEAP_MEGABYTES = 1024;

export const TARGETS = readdirSync(FOLDER)
  .filter((name) => name.endsWith(".mjs"))
  .map((name) => name.slice(0, -4));

async function runChild(job, flags, print) {
  const folder = mkdtempSync(join(tmpdir(), "margay-fuzz-"));
  const notes = join(folder, "notes");
  writeFileSync(notes, "");
  const args = [`--max-old-space-size=${HEAP_MEGABYTES}`, ...flags, CHILD, JSON.stringify({ ...job, notes })];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "ignore", "pipe"] });
  child.stderr.setEncoding("utf8").on("data", print);
  await once(child, "close");
  const [line] = readFileSync(notes, "utf8").split("\n");
  rmSync(folder, { recursive: true });
  return line === "" ? undefined : JSON.parse(line);
}

/**
 * Runs a target in a process of its own, for `cases` or `seconds` or else its budget for `tier`. Gives the number of
 * `findings`, and a `report` of one line. What a finding is, and how to replay it, goes to `print`.
 */
export async function fuzz(name, { tier = "full", seed = 1, from = 0, cases, seconds, print, ...options }) {
  const url = new URL(`${name}.mjs`, FOLDER).href;
  const { budgets, flags = [] } = await import(url);
  const job = { url, seed, from, ...((cases ?? seconds) ? { cases, seconds } : budgets[tier]), ...options };
  const total = { cases: 0, cpu: 0, findings: 0, tally: {} };
  for (let isOver = false; !isOver; ) {
    const state = await runChild(job, flags, print);
    if (state === undefined) return { findings: 1, report: `${name}: did not start` };
    const done = state.at - job.from + (state.isDone ? 0 : 1);
    total.cases += done;
    total.cpu += state.cpu;
    total.findings += state.findings + (state.isDone ? 0 : 1);
    for (const [what, count] of Object.entries(state.tally)) total.tally[what] = (total.tally[what] ?? 0) + count;
    if (!state.isDone) {
      const command = `npm run fuzz -- ${name} --seed ${seed}`;
      print(`${name} failed at case ${state.at}. Replay it: ${command} --from ${state.at} --cases 1 --verbose\n`);
      print(`If it needs the cases before it: ${command} --from ${job.from} --cases ${done}\n`);
    }
    job.from += done;
    if (job.cases !== undefined) job.cases -= done;
    if (job.seconds !== undefined) job.seconds -= state.cpu;
    isOver = state.isDone || !job.keepGoing || job.cases <= 0 || job.seconds <= 0;
  }
  const tally = Object.entries(total.tally).map(([what, count]) => `, ${count} ${what}`);
  const report = `${name}: seed ${seed}, ${total.cases} cases in ${total.cpu.toFixed(1)} s of CPU${tally.join("")}`;
  return { findings: total.findings, report: `${report}; ${total.findings} findings` };
}
