import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as m from "margay";
import { runScript } from "../../support/process.mjs";
import { describe, scratch, streamOf, withServer } from "./support.mjs";

const at = scratch();
const tensors = { a: m.arange(30_000), b: m.arange(20_000).neg() };
const [file, expected] = [m.save(tensors), describe(tensors)];
m.save(tensors, at("a model.index.json"), { maxShardBytes: 1 });

function respond(request, response) {
  const path = decodeURIComponent(request.url.replace(/\?.*/, ""));
  const send = (bytes, headers) => response.writeHead(200, { "content-length": bytes.length, ...headers }).end(bytes);
  const start = (then) =>
    response.writeHead(200, { "content-length": file.length }).write(file.subarray(0, 300_000), then);
  if (path === "/sized") send(file);
  else if (path === "/chunked") response.write(file, () => response.end());
  else if (path === "/gzip") send(gzipSync(file), { "content-encoding": "gzip" });
  else if (path === "/page") send(Buffer.from("<html><body>Sign in</body></html>"));
  else if (path === "/cut") start(() => response.destroy());
  else if (path === "/stalled") start();
  else if (path === "/reset") response.destroy();
  else if (path.startsWith("/a model") && request.headers.authorization === "yes") send(readFileSync(at(path)));
  else response.writeHead(404).end("<html>");
}

async function loadWithProgress(source, options) {
  const reports = [];
  assert.deepEqual(
    describe(await m.loadFrom(source, { ...options, onProgress: (report) => reports.push(report) })),
    expected,
  );
  assert.ok(reports.length > 2);
  assert.ok(
    reports.every(({ loaded, total = Infinity }, at) => loaded <= total && loaded >= (reports[at - 1]?.loaded ?? 0)),
  );
  assert.equal(reports.at(-1).loaded, reports.at(-1).total);
  return reports;
}

test("a download loads with progress, whether or not its length is known", () =>
  withServer(respond, async (url) => {
    const totals = { sized: file.length, chunked: undefined, gzip: undefined };
    for (const [name, total] of Object.entries(totals)) {
      const reports = await loadWithProgress(new URL(`${url}/${name}`));
      assert.deepEqual([reports[0].total, reports.at(-1).total], [total, file.length]);
    }
    await loadWithProgress(await fetch(`${url}/sized`));
    await loadWithProgress(new Blob([file]));
  }));

test("shards are found beside their index, through the caller's fetch", () =>
  withServer(respond, async (url) => {
    const authorised = (address, init) => fetch(address, { ...init, headers: { authorization: "yes" } });
    await loadWithProgress(`${url}/a%20model.index.json?download=1`, { fetch: authorised });
    await loadWithProgress(at("a model.index.json"));
  }));

test("a failed download names its cause and its URL, without the query, and frees what it had read", () =>
  withServer(respond, async (url) => {
    const causes = {
      absent: /HTTP status 404/,
      page: /HTML/,
      cut: /download failed after \d+ bytes/,
      reset: /download failed/,
    };
    const { live } = m.memory();
    for (const [name, cause] of Object.entries(causes)) {
      await assert.rejects(m.loadFrom(`${url}/${name}?token=secret`), (error) => {
        assert.ok(error instanceof m.FileError && error.message.startsWith(`loadFrom: ${url}/${name}: `), error.stack);
        assert.match(error.message, cause);
        return !error.message.includes("secret");
      });
    }
    assert.ok(m.memory({ collect: false }).live <= live);
  }));

test("an abort ends a download that has stalled, and frees what it had read", () =>
  withServer(respond, async (url) => {
    const [controller, reason, { live }] = [new AbortController(), new Error("enough"), m.memory()];
    const onProgress = ({ loaded }) => loaded === 300_000 && setTimeout(() => controller.abort(reason));
    const isReason = (error) => error === reason;
    await assert.rejects(m.loadFrom(`${url}/stalled`, { signal: controller.signal, onProgress }), isReason);
    assert.ok(m.memory({ collect: false }).live <= live);
    await assert.rejects(m.loadFrom(file, { signal: controller.signal }), isReason);
  }));

test("a tensor is ready before the next has arrived, and a stream that is given up is cancelled", async () => {
  let [sent, cancelled] = [0, false];
  const stream = new ReadableStream({
    pull(controller) {
      controller.enqueue(file.slice(sent, sent + 1000));
      sent += 1000;
    },
    cancel() {
      cancelled = true;
    },
  });
  await assert.rejects(m.loadFrom(stream, { transform: (tensor) => assert.fail(`${tensor.get(29_999)}`) }), {
    message: "29999",
  });
  assert.ok(sent < 250_000 && cancelled);
});

test("a stream passes over what the filter leaves out, and must give bytes", async () => {
  for (const bytes of [file, m.save(tensors, { format: "npz", compress: true })]) {
    const loaded = await m.loadFrom(streamOf(bytes, 999), { filter: (name) => name === "b" });
    assert.deepEqual(describe(loaded), { b: expected.b });
  }
  const text = new ReadableStream({ pull: (controller) => controller.enqueue("text") });
  await assert.rejects(m.loadFrom(text), { name: "FileError", message: /must give bytes/ });
  await assert.rejects(m.loadFrom({}), { name: "ValueError", message: /^loadFrom: expected a URL/ });
});

test("a tensor that spills while it is half read arrives whole", () => {
  const script = `(await import("node:v8")).default.setFlagsFromString = () => {};
    const m = await import("margay");
    const { streamOf } = await import("./tests/quick/io/support.mjs");
    let hasSpilled = false;
    function onProgress() {
      Array.from({ length: 10 }, () => m.ones([2_000_000]));
      hasSpilled ||= m.memory().spilled > 0;
    }
    const { arr_0 } = await m.loadFrom(streamOf(m.save(m.arange(50_000)), 150_000), { onProgress });
    console.log(hasSpilled, arr_0.equal(m.arange(50_000)));`;
  assert.equal(runScript(script), "true true\n");
});
