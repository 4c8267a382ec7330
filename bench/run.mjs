// Side-by-side benchmark: one child process or browser per library, interleaved rounds, checked results.
import { execFileSync, fork } from "node:child_process";
import { cpus } from "node:os";
import { basename, dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { CASES } from "./cases.mjs";
import { checksum, relativeError, TOLERANCE } from "./checksum.mjs";
import { largeCases } from "./large-cases.mjs";
import { floorOf, Limits, trafficOf } from "./limits.mjs";
import { gpuModelCases, MODEL_CASES, measurePeak } from "./models/cases.mjs";
import { PROGRAM_CASES } from "./programs/cases.mjs";
import { referenceChecksum } from "./reference.mjs";
import { measureStartup } from "./startup.mjs";
import { formatReport, formatScaling, median } from "./table.mjs";

/** What WebGPU runs unless others are asked for. */
const GPU_CASES = [
  ..."matmul128,matmul1024,matvec4096,opOverhead,xorStep,mlpStep,cnnStep,transformerStep".split(","),
  ...Object.keys(largeCases(1)),
  ...Object.keys(gpuModelCases(1)),
];
/** By how much a software adapter's large rows shrink. */
const SOFTWARE_SHRINK = 8;
/** name: [adapter file, variant] */
const LIBS = {
  tfjs: ["tfjs", "wasm"],
  "tfjs-cpu": ["tfjs", "cpu"],
  ort: ["ort", "resident"],
  "ort-io": ["ort", "io"],
  jax: ["jax", "eager"],
  "jax-jit": ["jax", "jit"],
  "numpy-ts": ["numpy-ts"],
  margay: ["margay", "eager"],
  "margay-tidy": ["margay", "tidy"],
  "margay-jit": ["margay", "jit"],
};
/** The same for the model rows, whose adapters are in `models`. */
const MODEL_LIBS = { margay: ["margay"], ort: ["ort"], "llama.cpp": ["llama-cpp"], wllama: ["wllama"] };
/** The same for whole programs, whose adapters are in `programs`. */
const PROGRAM_LIBS = {
  margay: ["margay", "eager"],
  "margay-tidy": ["margay", "tidy"],
  "margay-jit": ["margay", "jit"],
  "plain loop": ["plain"],
};
/** These run in Node whatever the host: one is native code, and the other opens a browser of its own. */
const OUTSIDE_PAGES = ["llama.cpp", "wllama"];
const TIMED_CASES = Object.keys({ ...CASES, ...MODEL_CASES, ...PROGRAM_CASES });
const here = dirname(fileURLToPath(import.meta.url));
const text = (value) => ({ type: "string", default: value });
const { values: args } = parseArgs({
  options: {
    device: text("cpu"),
    host: text(),
    libs: text(),
    "model-libs": text(),
    shrink: text(),
    "in-flight": text("1"),
    cases: text(),
    threads: text(),
    rounds: text("5"),
    "round-ms": text("100"),
    "warm-ms": text("400"),
    "timeout-s": text("120"),
    json: { type: "boolean", default: false },
  },
});

function refuse(message) {
  console.error(message);
  process.exit(2);
}
const { device } = args;
const onGpu = device === "webgpu";
if (!onGpu && device !== "cpu") refuse(`unknown device ${device}; choose from cpu, webgpu`);
const hostChoices = onGpu ? ["chromium"] : ["node", "chromium"];
args.host ??= hostChoices[0];
if (!hostChoices.includes(args.host)) refuse(`unknown host ${args.host}; choose from ${hostChoices.join(", ")}`);
const inPage = args.host === "chromium";
const knownCases = onGpu
  ? Object.keys({ ...CASES, ...largeCases(1), ...gpuModelCases(1) })
  : [...TIMED_CASES, ...(inPage ? [] : ["peak", "startup", "distributed", "onnx", "serving"])];
args.libs ??= `margay,margay-tidy,margay-jit,tfjs,ort,jax,jax-jit${onGpu ? "" : ",numpy-ts"}`;
args["model-libs"] ??= onGpu ? "margay,wllama" : Object.keys(MODEL_LIBS).join();
args.cases ??= (onGpu ? GPU_CASES : knownCases).join();
args.threads ??= onGpu ? "1" : "1,2";
if (onGpu && /\b(numpy-ts|tfjs-cpu)\b/.test(args.libs)) refuse("numpy-ts and tfjs-cpu have no WebGPU");
const positive = (key, value = args[key]) =>
  /^[1-9]\d*$/.test(value) ? Number(value) : refuse(`--${key} must be a positive integer`);
const [rounds, roundMs, warmMs, timeoutS] = ["rounds", "round-ms", "warm-ms", "timeout-s"].map((key) => positive(key));
const inFlight = positive("in-flight");
if (!onGpu && (inFlight > 1 || args.shrink)) refuse("--in-flight and --shrink need --device webgpu");
const threadCounts = [...new Set(args.threads.split(",").map((count) => positive("threads", count)))];
const caseNames = args.cases.split(",").flatMap((name) => (name === "programs" ? Object.keys(PROGRAM_CASES) : name));
for (const name of caseNames)
  if (!knownCases.includes(name)) refuse(`unknown case ${name}; choose from ${knownCases.join(", ")}`);

/** These have one thread whatever they are asked for, so one process stands for every count. */
const threadless = ["plain loop", "numpy-ts", ...(inPage ? [] : ["tfjs", "tfjs-cpu", "jax", "jax-jit"])];

/** What the libraries run on. */
const setting = { cpu: cpus()[0].model, engine: `Node ${process.version}` };

/** A library's process, started again after a crash or a time-out. */
class Host {
  constructor(lib, libs, folder, threads) {
    if (!libs[lib] && !lib.endsWith(".mjs"))
      refuse(`unknown library ${lib}; choose from ${Object.keys(libs).join(", ")}, or give an adapter's path`);
    this.name = basename(lib, ".mjs");
    this.adapter = pathToFileURL(libs[lib] ? resolve(here, folder, `${libs[lib][0]}.mjs`) : resolve(lib)).href;
    this.variant = libs[lib]?.[1];
    this.threads = threads;
    // A model's calls follow from each other.
    this.inFlight = folder === "adapters" ? inFlight : 1;
    this.inPage = inPage && !OUTSIDE_PAGES.includes(lib);
  }
  async start() {
    if (this.child) return {};
    this.child = fork(resolve(here, "child.mjs"), { stdio: ["ignore", 2, 2, "ipc"], serialization: "advanced" });
    const { adapter, variant, threads, inPage, inFlight } = this;
    const reply = await this.ask({ type: "open", adapter, variant, threads, device, inPage, inFlight });
    if (reply.error) this.stop();
    else this.version = reply.version;
    if (reply.engine) Object.assign(setting, { engine: reply.engine, gpu: reply.gpu });
    return reply;
  }
  stop() {
    // A child that ends by itself takes its browser along.
    if (this.inPage && this.child?.connected) this.child.disconnect();
    else this.child?.kill("SIGKILL");
    this.child = undefined;
  }
  ask(request) {
    const { child } = this;
    return new Promise((done) => {
      const finish = (reply) => {
        clearTimeout(timer);
        child.off("message", finish).off("exit", exited).off("error", exited);
        done(reply);
      };
      const fail = (error) => {
        this.stop();
        finish({ error });
      };
      const exited = (code, signal) => fail(`process ended (${signal ?? code})`);
      const timer = setTimeout(fail, timeoutS * 1000, `no answer in ${timeoutS} s`);
      child.on("message", finish).on("exit", exited).on("error", exited).send(request);
    });
  }
}

/** Gives a row for each thread count. The counts are interleaved too, so that they can be compared. */
async function runCase(name, { fetch, answer, ...spec }, hosts) {
  const [files, expected] = [await fetch?.(), spec.expected ?? (await answer?.(spec))];
  const want = expected ? checksum(expected) : await referenceChecksum(spec, resolve(here, "../target/bench-answers")),
    rows = Object.fromEntries(threadCounts.map((threads) => [threads, {}])),
    live = new Map(),
    measured = threadCounts.map(() => []);
  let resultLength;
  const failed = (host, { error }) => {
    if (!error) return false;
    rows[host.threads][host.name] = { status: "error", error };
    live.delete(host);
    host.stop();
    return true;
  };
  for (const host of hosts) {
    if (failed(host, await host.start())) continue;
    const reply = await host.ask({ type: "prepare", spec: { ...spec, files } });
    if (failed(host, reply)) continue;
    if (reply.unsupported) {
      rows[host.threads][host.name] = { status: "unsupported" };
      continue;
    }
    resultLength ??= reply.resultLength;
    const relError = relativeError(reply.checksum, want);
    const isRight = relError <= (spec.tolerance ?? TOLERANCE);
    rows[host.threads][host.name] = { status: isRight ? "ok" : "wrong", relError };
    if (isRight && !failed(host, await host.ask({ type: "warm", ms: warmMs }))) live.set(host, []);
  }
  for (let round = 0; round < rounds; round++) {
    // A library that needs seconds for one call gets a single round.
    const order = [...live.keys()].filter((host) => !(live.get(host)[0]?.samples[0] > 2000));
    for (let i = 0; i < order.length; i++) {
      const host = order[(i + round) % order.length];
      if (threadCounts.some((threads) => threads > 1)) await sleep(50); // lets the last library's workers stop spinning
      const reply = await host.ask({ type: "round", ms: roundMs });
      if (!failed(host, reply)) live.get(host).push(reply);
    }
    if (!CASES[name] || resultLength === undefined || spec.per) continue;
    await sleep(50);
    const bytes = trafficOf(spec, resultLength);
    for (const [at, limit] of limits.entries()) {
      const rates = await limit.measure(bytes);
      measured[at].push({ ...rates, ms: floorOf(spec, bytes, rates) });
    }
  }
  for (const [host, replies] of live) {
    const roundsMs = replies.map(({ samples }) => median(samples) / (spec.per ?? 1)),
      ms = median(roundsMs);
    const each = (key) => median(replies.map((reply) => reply[key] / reply.calls)) / (spec.per ?? 1);
    Object.assign(rows[host.threads][host.name], {
      ms,
      bestMs: Math.min(...roundsMs),
      roundsMs,
      cores: median(replies.map((r) => r.cores)),
      ...(onGpu && { dispatches: each("dispatches"), hostMs: each("hostMs") }),
      limit: measured[threadCounts.indexOf(host.threads)].toSorted((a, b) => a.ms - b.ms)[0],
      gflops: spec.flops && spec.flops / ms / 1e6,
    });
  }
  for (const host of hosts) if (host.child) failed(host, await host.ask({ type: "close" }));
  for (const { name, threads } of hosts) for (const count of threadCounts) rows[count][name] ??= rows[threads][name];
  return rows;
}

/** Runs those of `cases` that were asked for, and gives a table for each thread count. */
async function runTables(cases, hosts) {
  const results = [];
  for (const name of caseNames) if (cases[name]) results.push([name, await runCase(name, cases[name], hosts)]);
  for (const host of hosts) host.stop();
  return threadCounts.map((threads) => ({
    libs: Object.fromEntries(
      hosts
        .filter((host) => host.threads === threads || threadless.includes(host.name))
        .map((host) => [host.name, host.version ?? null]),
    ),
    results: Object.fromEntries(results.map(([name, rows]) => [name, rows[threads]])),
  }));
}

const hostsOf = (names, libs, folder) =>
  names
    .split(",")
    .flatMap((lib) =>
      threadCounts
        .slice(0, threadless.includes(lib) ? 1 : undefined)
        .map((threads) => new Host(lib, libs, folder, threads)),
    );
const [hosts, modelHosts] = [hostsOf(args.libs, LIBS, "adapters"), hostsOf(args["model-libs"], MODEL_LIBS, "models")];
const limits = (onGpu ? [] : threadCounts).map((threads) => new Limits(threads));
if (onGpu) {
  // The sizes depend on the adapter, which the first library finds.
  await hosts[0].start();
  const shrink = args.shrink ? positive("shrink") : setting.gpu?.software ? SOFTWARE_SHRINK : 1;
  if (64 % shrink !== 0) refuse("--shrink must be a power of two up to 64");
  Object.assign(setting, { shrink, inFlight });
}
const kernels = await runTables(onGpu ? { ...CASES, ...largeCases(setting.shrink) } : CASES, hosts);
await Promise.all(limits.map((limit) => limit.close()));
const models = await runTables(onGpu ? gpuModelCases(setting.shrink) : MODEL_CASES, modelHosts);
const programs = await runTables(PROGRAM_CASES, hostsOf(Object.keys(PROGRAM_LIBS).join(), PROGRAM_LIBS, "programs"));
const reports = [];
for (const [at, threads] of threadCounts.entries()) {
  reports.push({
    ...setting,
    threads,
    rounds,
    ...kernels[at],
    models: models[at],
    programs: programs[at],
    peak: caseNames.includes("peak") ? await measurePeak(threads) : undefined,
    startup: at === 0 && caseNames.includes("startup") ? measureStartup(5 * rounds) : undefined,
  });
}
// With --json the tables move to stderr, so that stdout holds the JSON alone: a line for each thread count.
const scalings = reports.slice(1).map((report) => formatScaling(reports[0], report));
const threadsOption = `--threads=${threadCounts}`;
/** The cases that are scripts of their own, each with its options. */
const scripts = Object.entries({ distributed: [], onnx: [threadsOption], serving: [threadsOption] })
  .filter(([name]) => caseNames.includes(name))
  .map(([name, options]) =>
    execFileSync(process.execPath, [resolve(here, `${name}.mjs`), `--rounds=${rounds}`, ...options], {
      encoding: "utf8",
    }),
  );
(args.json ? console.error : console.log)([...reports.map(formatReport), ...scalings, ...scripts].join("\n"));
if (args.json) for (const report of reports) console.log(JSON.stringify(report));
// Failure: any wrong answer, any margay error, or a library that never loaded.
const bad = ([lib, { status }]) => status === "wrong" || (status === "error" && lib.startsWith("margay"));
function hasFailed({ libs, results }) {
  const cells = Object.values(results).flatMap(Object.entries);
  return cells.length > 0 && (Object.values(libs).includes(null) || cells.some(bad));
}
if ([...kernels, ...models, ...programs].some(hasFailed)) process.exitCode = 1;
