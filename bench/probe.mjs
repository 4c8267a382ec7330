// Takes one measurement in a fresh process.
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const TIMEOUT_MS = 120_000;

/** What an async function with this body returns, as JSON. It runs in this folder, and has `require`. */
export function probe(what, body, { env, args = [] }) {
  // Node 24 can hang as it shuts down, so the process kills itself after the other listeners for its exit have run.
  const script = `(async () => { ${body} })().then((answer) => {
    require("node:fs").writeSync(3, JSON.stringify(answer));
    process.once("exit", () => process.kill(process.pid, "SIGKILL")).exit();
  });`;
  const { output, error } = spawnSync(process.execPath, ["--input-type=commonjs", "--eval", script, ...args], {
    cwd: fileURLToPath(new URL(".", import.meta.url)),
    env: { ...process.env, ...env },
    stdio: ["ignore", "ignore", "inherit", "pipe"],
    encoding: "utf8",
    timeout: TIMEOUT_MS,
    killSignal: "SIGKILL",
  });
  if (!output?.[3]) throw new Error(`${what} gave no answer`, { cause: error });
  return JSON.parse(output[3]);
}
