// Runs the checks of a module under `tests/full/webgpu` in Chromium, on its software adapter.
import { test } from "node:test";
import { withDevServer, withPage } from "./browser.mjs";

/** Opens the tests' page with WebGPU. */
export const withGpuPage = (use) =>
  withDevServer(".", (url) => withPage(`${url}tests/support/page.html`, use, { gpu: true }));

/**
 * One subtest for each function that a module exports. With `asHardware`, margay gets a device that does not say that it
 * is software, so that the kernels for real GPUs run. `only` is text that the checks' names must have.
 */
export function testInPage(title, name, { asHardware = false, only = "" } = {}) {
  const wanted = [only, process.env.MARGAY_CHECK ?? ""];
  test(title, (t) =>
    withGpuPage(async (page) => {
      const load = async ([path, asHardware]) => {
        const { setUp } = await import("/tests/full/webgpu/support.mjs");
        await setUp(asHardware);
        globalThis.checks = (await import(path)).default;
        return Object.keys(globalThis.checks);
      };
      const checks = await page.evaluate(load, [`/tests/full/webgpu/${name}.mjs`, asHardware]);
      for (const check of checks.filter((check) => wanted.every((text) => check.includes(text)))) {
        await t.test(check, async (t) => {
          const note = await page.evaluate((check) => globalThis.checks[check](), check);
          if (note !== undefined) t.diagnostic(note);
        });
      }
    }),
  );
}
