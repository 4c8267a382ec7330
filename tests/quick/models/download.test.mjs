// Every server here is a mock on the loopback address.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { embedder, languageModel } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { assertWorks, bytes, cached, forWeights, interrupt, llama, load, mockHub, WEIGHTS } from "./mock-hub.mjs";
import { answers, assertRejects, listen, serveFolder } from "./support.mjs";
import { bertFiles, DECODERS, newFolder, writeFolder } from "./tiny.mjs";

test("a name downloads from HF_ENDPOINT with progress, and then loads with no request", async (t) => {
  const [hub, reports] = [await mockHub(t), []];
  assertWorks(await load({ onProgress: (report) => reports.push(report) }));
  assert.equal(hub.requests[0].url, "/owner/tiny/resolve/main/config.json");
  const ofWeights = reports.filter(({ file }) => file === WEIGHTS);
  assert.deepEqual(
    [ofWeights[0].loaded, ofWeights.at(-1)],
    [0, { file: WEIGHTS, loaded: bytes.length, total: bytes.length }],
  );
  hub.requests.length = 0;
  assertWorks(await load({ onProgress: assert.fail }));
  assert.deepEqual(hub.requests, []);
  await load({ refresh: true });
  await load({ revision: "refs/pr/1" });
  await load({ cacheDir: newFolder() });
  assert.deepEqual(
    forWeights(hub).map(({ url }) => url.split("/")[4]),
    ["main", "refs%2Fpr%2F1", "main"],
  );
});

test("a source may be a file in a repository, or a URL of a folder or a file", async (t) => {
  const hub = await mockHub(t);
  for (const source of ["owner/tiny/sub/q 1.gguf", `${hub.url}/files`, new URL(`${hub.url}/files/sub/q 1.gguf`)]) {
    assertWorks(await languageModel(source));
  }
  hub.requests.length = 0;
  assertWorks(await languageModel(`${hub.url}/files/${WEIGHTS}?key=1`));
  assert.ok(hub.requests.every(({ url }) => url.endsWith("?key=1")));
  await mockHub(t, writeFolder(bertFiles()));
  assertClose((await (await embedder("owner/bert")).embed(answers.texts)).at(":, ::4"), answers.bert, { atol: 2e-5 });
});

test("HF_TOKEN goes to the hub, and to no other origin", async (t) => {
  const [hub, other] = [await mockHub(t), await serveFolder(t, llama)];
  process.env.HF_TOKEN = "made-up";
  hub.intercept = ({ name, url }, response) => {
    const location = name === WEIGHTS ? `${other.url}/${name}` : `/files/${name}`;
    return url.includes("/resolve/") && response.writeHead(302, { location }).end();
  };
  assertWorks(await load());
  assertWorks(await languageModel(other.url));
  assert.ok(hub.requests.every(({ authorization }) => authorization === "Bearer made-up"));
  assert.equal(forWeights(other).length, 2);
  assert.ok(other.requests.every(({ authorization }) => authorization === undefined));
});

test("a download goes on where its connection broke", async (t) => {
  const hub = await mockHub(t);
  hub.cut = () => 200_000;
  assertWorks(await load());
  assert.deepEqual(
    forWeights(hub).map(({ range }) => range),
    [undefined, "bytes=199999-"],
  );
  assert.equal(cached().length, 1);
});

for (const ranges of [true, false]) {
  test(`an aborted download resumes on the next call, from a server that ${ranges ? "takes" : "ignores"} ranges`, async (t) => {
    const hub = Object.assign(await mockHub(t), { ranges });
    await interrupt(hub);
    assertWorks(await load());
    assert.deepEqual(
      forWeights(hub).map(({ range }) => range),
      [undefined, "bytes=99999-"],
    );
  });
}

test("a file that changed on the server is not joined to the old part", async (t) => {
  const files = DECODERS.llama();
  const zeros = Object.entries(files[WEIGHTS]).map(([name, tensor]) => [name, m.zerosLike(tensor)]);
  const folder = writeFolder({ ...files, [WEIGHTS]: Object.fromEntries(zeros) });
  await interrupt(await mockHub(t, folder));
  writeFolder(files, folder);
  assertWorks(await load());
  assert.equal(cached().length, 1);
});

test("loads at the same time share the cache", async (t) => {
  await mockHub(t);
  for (const model of await Promise.all([load(), load(), load()])) assertWorks(model);
  assert.deepEqual(
    cached().map((name) => readFileSync(join(process.env.MARGAY_CACHE, name))),
    [bytes],
  );
});

test("a bad download is named, and is not kept", async (t) => {
  const hub = await mockHub(t);
  const refuses = async (status, headers, body, pattern) => {
    hub.intercept = ({ name }, response) => name === WEIGHTS && response.writeHead(status, headers).end(body);
    await assertRejects(load(), m.FileError, pattern);
    assert.deepEqual(cached(), []);
  };
  await refuses(
    200,
    { "content-type": "text/html" },
    "<html>",
    /tiny\/resolve\/main\/model\.safetensors gave an HTML page/,
  );
  await refuses(
    200,
    {},
    "<!DOCTYPE html><html><body>Sign in</body></html>",
    /tiny\/resolve\/main\/model\.safetensors.*HTML/,
  );
  await refuses(200, {}, bytes.subarray(0, 9000), /model\.safetensors.*truncated/);
  const digest = { "x-linked-etag": `"${createHash("sha256").update(bytes).digest("hex")}"` };
  await refuses(200, digest, Buffer.from(bytes).fill(0, 9000, 9001 + 8), /arrived corrupt/);
  await refuses(401, {}, "", /answered 401.*HF_TOKEN/);
  await refuses(302, { location: WEIGHTS }, "", /redirects more than 10 times/);
  await refuses(302, { location: "data:,x" }, "", /not secure/);
  hub.intercept = ({ name }, response) => name === WEIGHTS && response.writeHead(200, digest).end(bytes);
  assertWorks(await load());
});

test("a server's error is tried again, but not for ever", async (t) => {
  const hub = await mockHub(t);
  hub.intercept = (_, response) => response.writeHead(503).end();
  await assertRejects(
    load(),
    m.FileError,
    /^languageModel: could not download .*config\.json: the server answered 503/,
  );
  assert.equal(hub.requests.length, 3);
  hub.intercept = (_, response) => hub.requests.length === 4 && response.destroy();
  assertWorks(await load());
});

test("an unknown model, a silent server and a cache that cannot be written are named", async (t) => {
  const hub = await mockHub(t, newFolder());
  await assertRejects(load(), m.FileError, /answered 404, so there is no such model/);
  process.env.HF_HUB_DOWNLOAD_TIMEOUT = "0.02";
  hub.intercept = () => true;
  await assertRejects(load(), m.FileError, /sent nothing for 0\.02 s/);
  await mockHub(t);
  await assertRejects(load({ cacheDir: join(llama, "config.json") }), m.FileError, /ENOTDIR/);
});

test("HTTP_PROXY carries the requests, with its login, unless NO_PROXY says otherwise", async (t) => {
  const [hub, logins] = [await mockHub(t), []];
  const proxy = createServer((request, response) => {
    logins.push(request.headers["proxy-authorization"]);
    const path = request.url.slice(hub.url.length);
    forward({ host: "127.0.0.1", port: hub.port, path }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    ).end();
  });
  process.env.HTTP_PROXY = `http://me:p%40ss@127.0.0.1:${await listen(t, proxy)}`;
  assertWorks(await load());
  assert.deepEqual(logins, Array(hub.requests.length).fill(`Basic ${btoa("me:p@ss")}`));
  logins.length = 0;
  process.env.no_proxy = "elsewhere.invalid, 127.0.0.1";
  assertWorks(await load({ refresh: true }));
  assert.deepEqual(logins, []);
});

test("HTTPS_PROXY is asked for a tunnel, and never sees the token", async (t) => {
  const [hub, seen] = [await mockHub(t), []];
  const proxy = createServer().on("connect", (request, socket) => {
    seen.push([request.url, request.headers.authorization]);
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  });
  process.env.https_proxy = `127.0.0.1:${await listen(t, proxy)}`;
  const options = { endpoint: `https://127.0.0.1:${hub.port}`, token: "made-up" };
  await assertRejects(load(options), m.FileError, /proxy .* refused a tunnel .* 407/);
  assert.deepEqual(seen, [[`127.0.0.1:${hub.port}`, undefined]]);
});
