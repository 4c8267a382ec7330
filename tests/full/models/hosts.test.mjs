// Tiny models from mock servers on the loopback address: in a page, in a worker, and through a TLS tunnel.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import * as m from "margay";
import { languageModel } from "margay/models";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { answers, listen, serveFolder } from "../../quick/models/support.mjs";
import { bertFiles, llamaFiles, newFolder, writeFolder } from "../../quick/models/tiny.mjs";
import { assertClose } from "../../support/assert.mjs";
import { withDevServer, withPage } from "../../support/browser.mjs";

/** With 10 MB of weights that are never read. */
const decoder = { ...llamaFiles(), "generation_config.json": {} };
decoder["model.safetensors"]["rotary_emb.inv_freq"] = m.zeros([2_500_000]);
const folders = [writeFolder(decoder), writeFolder({ ...bertFiles(), "tokenizer_config.json": {} })];

const inPage = (page, job) =>
  page.evaluate(async (given) => (await import("/tests/full/models/in-browser.mjs")).run(given), job);

function inWorker(page, job) {
  return page.evaluate((given) => {
    const worker = new Worker("./in-browser.mjs", { type: "module" });
    worker.postMessage(given);
    return new Promise((resolve, reject) =>
      Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }),
    );
  }, job);
}

function assertRight({ error, greedy, chat, embeddings, devices }, device = "cpu") {
  assert.equal(error, undefined);
  assert.deepEqual([greedy, chat], [answers.llama.greedy, "<|start|>user\nhi<|end|><|start|>assistant\n"]);
  assertClose(embeddings, answers.bert, { atol: 1e-4 });
  assert.deepEqual(devices, [device, device]);
}

test("a page resumes a download and caches it, for a worker too, and keeps its token from other origins", async (t) => {
  const [hub, store, other] = await Promise.all([folders[0], ...folders].map((folder) => serveFolder(t, folder)));
  hub.intercept = ({ name }, response) =>
    name.endsWith(".safetensors") && response.writeHead(302, { location: `${store.url}/${name}` }).end();
  const { texts, prompt } = answers;
  const job = {
    decoder: "owner/tiny",
    encoder: other.url,
    options: { endpoint: hub.url, token: "made-up" },
    texts,
    prompt,
  };
  await withDevServer(".", (url) =>
    withPage(`${url}tests/full/models/page.html`, async (page) => {
      await assert.rejects(inPage(page, { ...job, abortAt: 2 ** 22 }), /enough/);
      assertRight(await inPage(page, job));
      assert.match(store.requests.at(-1).range, /^bytes=(4194303|8388607)-$/);
      assert.ok(hub.requests.some(({ authorization }) => authorization === "Bearer made-up"));
      assert.ok([...store.requests, ...other.requests].every(({ authorization }) => authorization === undefined));
      for (const server of [hub, store, other]) server.requests.length = 0;
      await page.reload();
      assertRight(await inWorker(page, job));
      assert.deepEqual(
        [hub, store, other].flatMap(({ requests }) => requests),
        [],
      );
    }),
  );
});

test("the models run on WebGPU when it is the default device", async (t) => {
  const [decoder, encoder] = await Promise.all(folders.map(async (folder) => (await serveFolder(t, folder)).url));
  const job = { decoder, encoder, texts: answers.texts, prompt: answers.prompt, device: "webgpu" };
  const options = { quantize: "q4_0" };
  const onCpu = (await languageModel(folders[0], options)).forward([5, 80, 200]);
  async function check(page) {
    assertRight(await inPage(page, job), "webgpu");
    // Only the CPU rounds the inputs of a quantised product.
    assertClose((await inPage(page, { ...job, options })).logits, onCpu, { rtol: 0, atol: 0.15 });
  }
  await withDevServer(".", (url) => withPage(`${url}tests/full/models/page.html`, check, { gpu: true }));
});

test("HTTPS goes through a proxy's tunnel, and its certificate is checked", async (t) => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(newFolder(), name));
  const subject = ["-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], {
    stdio: "pipe",
  });
  const hub = await serveFolder(t, folders[0], (handler) =>
    createSecureServer({ key: readFileSync(key), cert: readFileSync(cert) }, handler),
  );
  let tunnels = 0;
  const proxy = createServer().on("connect", (_, socket) => {
    tunnels++;
    const onward = connect(hub.port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const [from, to] of [
      [socket, onward],
      [onward, socket],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  const settings = {
    HF_ENDPOINT: hub.url,
    HTTPS_PROXY: `http://127.0.0.1:${await listen(t, proxy)}`,
    MARGAY_CACHE: newFolder(),
  };
  const script = `require("margay/models").languageModel("owner/tiny").then((model) => console.log(model.contextLength))`;
  const load = (env) =>
    promisify(execFile)(process.execPath, ["--input-type=commonjs", "--eval", script], { cwd: inRoot(), env });
  await assert.rejects(load(settings), /self.signed certificate/);
  tunnels = 0;
  assert.equal((await load({ ...settings, NODE_EXTRA_CA_CERTS: cert })).stdout, "400\n");
  assert.equal(tunnels, hub.requests.length);
});
