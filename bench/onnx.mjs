// `margay/onnx` beside ONNX Runtime Web, on the same files: the time of a run, the time to load, and peak memory.
import { fork } from "node:child_process";
import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { distance, REAL_MODELS } from "../tests/full/onnx/real-models.mjs";

const text = (value) => ({ type: "string", default: value });
const { values: args } = parseArgs({
  options: {
    models: text(Object.keys(REAL_MODELS).join()),
    threads: text("1,2"),
    rounds: text("5"),
    "round-ms": text("100"),
    "warm-ms": text("1000"),
  },
});

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

function ask(child, request) {
  return new Promise((resolve, reject) => {
    child.once("exit", reject).send(request);
    child.once("message", (reply) => {
      child.off("exit", reject);
      resolve(reply);
    });
  });
}

/** Gives each child's answer to a request, one child at a time. */
async function inTurn(children, requestOf) {
  const replies = [];
  for (const [at, child] of children.entries()) {
    await sleep(50); // lets the other runtime's workers stop spinning
    replies.push(await ask(child, requestOf(at)));
  }
  return replies;
}

async function rowOf(name, threads) {
  const [{ inputs, tolerance }, file] = [REAL_MODELS[name], await REAL_MODELS[name].file()];
  const children = [0, 1].map(() => fork(new URL("onnx-child.mjs", import.meta.url), { serialization: "advanced" }));
  try {
    const loads = await inTurn(children, (at) => ({ runtime: ["margay", "ort"][at], file, inputs, threads }));
    const error = distance(loads[0].result, loads[1].result);
    if (!(error <= tolerance)) throw new Error(`the two results for ${name} differ by ${error}`);
    await inTurn(children, () => ({ ms: Number(args["warm-ms"]) }));
    const rounds = [];
    while (rounds.length < Number(args.rounds))
      rounds.push(await inTurn(children, () => ({ ms: Number(args["round-ms"]) })));
    const both = (of, digits) => [0, 1].map((at) => of(at).toFixed(digits)).join(" / ");
    const cells = [
      name,
      threads,
      both((at) => median(rounds.map((round) => round[at].ms)), 1),
      `${median(rounds.map(([ours, theirs]) => theirs.ms / ours.ms)).toFixed(2)}×`,
      both((at) => loads[at].loadMs, 0),
      both((at) => loads[at].firstMs, 0),
      both((at) => rounds.at(-1)[at].peak / 1e6, 0),
      Math.round(statSync(file).size / 1e6),
      error.toExponential(0),
    ];
    return `| ${cells.join(" | ")} |`;
  } finally {
    for (const child of children) child.kill("SIGKILL");
  }
}

console.log("ONNX models. A pair is margay / ONNX Runtime Web. Loading counts from before the import.\n");
console.log(
  "| model | threads | a run, ms | speed-up | loading, ms | to the first result, ms | peak, MB | file, MB | difference |",
);
console.log(`|${" --- |".repeat(9)}`);
for (const name of args.models.split(","))
  for (const threads of args.threads.split(",")) console.log(await rowOf(name, Number(threads)));
