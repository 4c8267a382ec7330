import { execFileSync } from "node:child_process";
import { inRoot } from "../../scripts/lib/steps.mjs";

/** Runs a module's text in a new Node process at the repository's root, and gives what it printed. */
export function runScript(script, flags = []) {
  return execFileSync(process.execPath, [...flags, "--input-type=module", "--eval", script], {
    cwd: inRoot(),
    encoding: "utf8",
  });
}

/** Takes away the means to ask for a collection, so that Node has to spill as a page does. */
export const NO_COLLECTOR = `(await import("node:v8")).default.setFlagsFromString = () => {};`;

/** Runs one of `loops.mjs` in a new process under a way to reclaim memory, and gives its peak resident megabytes. */
export function peakOfLoop(name, size, reclaim) {
  const output = runScript(`${reclaim === "spill" ? NO_COLLECTOR : ""}
    const [m, loops] = [await import("margay"), await import("./tests/support/loops.mjs")];
    loops.${name}(m, ${size});
    if (m.info().reclaim !== "${reclaim}") throw new Error("memory is reclaimed by " + m.info().reclaim);
    console.log(process.resourceUsage().maxRSS / 1024);`);
  return Math.round(Number(output));
}
