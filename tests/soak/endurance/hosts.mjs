// The workload in a process of its own, and in a page. Each host has `work(seconds)`, which gives a sample in bytes,
// `retained()`, which collects garbage and gives the bytes that are left, and `conclude()`.
import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { rendererMemory, withDevServer, withPage } from "../../support/browser.mjs";

/** With `leak`, the process keeps what a leak of that kind would. */
export async function withNode(use, leak = "none") {
  const child = fork(fileURLToPath(new URL("child.mjs", import.meta.url)), [leak], { execArgv: ["--expose-gc"] });
  const death = once(child, "exit").then(([code, signal]) => [{ error: `the process ended with ${signal ?? code}` }]);
  const ask = (name) => async (argument) => {
    child.send({ name, argument });
    const [{ result, error }] = await Promise.race([once(child, "message"), death]);
    if (error !== undefined) throw new Error(error);
    return result;
  };
  try {
    await Promise.race([once(child, "message"), death]);
    return await use({ work: ask("work"), retained: ask("retained"), conclude: ask("conclude") });
  } finally {
    child.kill();
  }
}

export const withChromium = (use) =>
  withDevServer(".", (url) =>
    withPage(`${url}tests/support/page.html`, async (page, browser) => {
      const session = await page.context().newCDPSession(page);
      const heap = async () => (await session.send("Runtime.getHeapUsage")).usedSize;
      const call = (name, argument) =>
        page.evaluate(`import("/tests/soak/endurance/workload.mjs").then(({ ${name} }) => ${name}(${argument}))`);
      return use({
        async work(seconds) {
          const sample = await call("work", seconds);
          return { ...sample, resident: await rendererMemory(browser, "VmRSS"), heap: await heap() };
        },
        async retained() {
          await session.send("HeapProfiler.collectGarbage");
          const keptTensors = await call("tensorBytes");
          await session.send("HeapProfiler.collectGarbage");
          return { keptTensors, keptHeap: await heap() };
        },
        conclude: () => call("conclude"),
      });
    }),
  );
