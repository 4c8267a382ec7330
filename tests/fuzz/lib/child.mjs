// The process that runs one target's cases. It notes in a file which case it is at, since it may die there.
import { openSync, writeSync } from "node:fs";
import { Session } from "node:inspector";
import { isMainThread, Worker, workerData } from "node:worker_threads";
import { randomOf } from "./random.mjs";

const HANG_CPU_SECONDS = 20;
/** A deadlock uses no CPU, so it is found by the watchdog's own ticks. */
const HANG_TICKS = 300;

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function watch(progress) {
  let [at, since, ticks] = [-1, 0, 0];
  const timer = setInterval(() => {
    const now = Atomics.load(progress, 0);
    if (now !== at) [at, since, ticks] = [now, cpuSeconds(), 0];
    if (cpuSeconds() - since < progress[1] && ++ticks < HANG_TICKS) return;
    writeSync(2, `a hang: the case has used ${(cpuSeconds() - since).toFixed(0)} s of CPU in ${ticks} s\n`);
    clearInterval(timer);
    showStackAndEnd();
  }, 1000);
}

function showStackAndEnd() {
  const end = () => process.kill(process.pid, "SIGKILL");
  // A built-in function that does not return cannot be paused.
  setTimeout(end, 10_000);
  const session = new Session();
  session.connectToMainThread();
  session.on("Debugger.paused", ({ params }) => {
    writeSync(
      2,
      `  in ${params.callFrames
        .slice(0, 16)
        .map(({ functionName }) => functionName || "?")
        .join(", from ")}\n`,
    );
    end();
  });
  session.post("Debugger.enable");
  session.post("Debugger.pause");
}

async function work({ url, notes, seed, from, cases, seconds, keepGoing, verbose }) {
  const { run, finish, hangSeconds = HANG_CPU_SECONDS } = await import(url);
  const progress = new Int32Array(new SharedArrayBuffer(8));
  progress[1] = hangSeconds;
  new Worker(new URL(import.meta.url), { workerData: progress, execArgv: [] }).unref();
  const [file, start, tally, seen] = [openSync(notes, "w"), cpuSeconds(), {}, new Set()];
  let [cpu, readAt] = [0, 0];
  const note = (state) => {
    // Asking for the CPU time costs as much as a short case.
    if (state.isDone || performance.now() > readAt + 20) [cpu, readAt] = [cpuSeconds() - start, performance.now()];
    writeSync(file, `${JSON.stringify({ ...state, cpu, tally })}\n`, 0);
  };
  const context = {
    count(name, by = 1) {
      tally[name] = (tally[name] ?? 0) + by;
    },
    log: (text) => void (verbose && writeSync(2, `${text}\n`)),
  };
  let [at, findings] = [from, 0];
  for (; at < from + (cases ?? Infinity) && cpu < (seconds ?? Infinity); at++) {
    Atomics.store(progress, 0, at);
    note({ at, findings });
    try {
      await run(randomOf(seed, at), { ...context, index: at, verbose });
    } catch (error) {
      if (!keepGoing) throw error;
      findings++;
      const kind = error?.kind ?? String(error).split("\n")[0];
      if (!seen.has(kind)) writeSync(2, `case ${at}: ${error?.message}\n`);
      seen.add(kind);
    }
  }
  await finish?.({ ...context, tally, cases: at - from });
  note({ at, findings, isDone: true });
  process.exit(0);
}

if (isMainThread) await work(JSON.parse(process.argv[2]));
else watch(workerData);
