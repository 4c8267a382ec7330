// WebGPU in Node, through the `webgpu` package on Chromium's software Vulkan driver.
import { execFileSync } from "node:child_process";
import { inRoot } from "../../scripts/lib/steps.mjs";
import { vulkanEnvironment } from "./vulkan.mjs";

/** What `body(m, ...args)` gives in a process of its own, which has to end by itself. */
export function inNode(body, env = {}, args = []) {
  const script = `import * as m from "margay";
    console.log(JSON.stringify((await (${body})(m, ...${JSON.stringify(args)})) ?? null));`;
  const options = {
    cwd: inRoot(),
    encoding: "utf8",
    stdio: "pipe",
    timeout: 600_000,
    env: { ...process.env, ...vulkanEnvironment(), ...env },
  };
  return JSON.parse(execFileSync(process.execPath, ["--input-type=module", "--eval", script], options));
}
