// What Hugging Face's hub does beyond a plain file server. Every server here is a mock on the loopback address.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import * as m from "margay";
import { embedder, languageModel } from "margay/models";
import { assertWorks, bytes, cached, forWeights, interrupt, llama, load, mockHub, WEIGHTS } from "./mock-hub.mjs";
import { assertRejects, serveFolder } from "./support.mjs";
import { bertFiles, llamaFiles, writeFolder } from "./tiny.mjs";

const DIGEST = createHash("sha256").update(bytes).digest("hex");
const zeroed = (tensors) => Object.fromEntries(Object.entries(tensors).map(([name, t]) => [name, m.zerosLike(t)]));

/** The tiny model as two shards. The second also has a wrong copy of all that the index puts in the first. */
function shardedFiles(change = (tensors) => tensors) {
  const { [WEIGHTS]: whole, ...files } = llamaFiles();
  const entries = Object.entries(change(whole));
  const [first, second] = [entries.slice(0, 8), entries.slice(8)].map(Object.fromEntries);
  const places = entries.map(([name]) => [name, name in first ? "a.safetensors" : "sub/b #2.safetensors"]);
  return {
    ...files,
    "a.safetensors": first,
    "sub/b #2.safetensors": { ...zeroed(first), ...second },
    [`${WEIGHTS}.index.json`]: { weight_map: Object.fromEntries(places) },
  };
}

test("the hub's reason for a refusal is told, and is not remembered as a missing file", async (t) => {
  const hub = await mockHub(t, writeFolder(bertFiles()));
  const refusals = [
    [401, "RepoNotFound", {}, /no such model, or it is private.*HF_TOKEN/],
    [404, "RepoNotFound", { token: "made-up" }, /no such model, or it is private/],
    [404, "RevisionNotFound", {}, /no such revision/],
    [403, "GatedRepo", { token: "made-up" }, /"Ask first".*accept its terms.*token does not give access/],
  ];
  for (const [status, code, options, pattern] of refusals) {
    const headers = { "x-error-code": code, "x-error-message": "Ask first" };
    hub.intercept = ({ name }, response) => name === "modules.json" && response.writeHead(status, headers).end();
    await assertRejects(embedder("owner/bert", options), m.FileError, pattern);
  }
  hub.intercept = () => {};
  assert.equal((await embedder("owner/bert")).maxTokens, 24);
});

test("a large file resumes by the hub's digest and size, whatever its store calls it", async (t) => {
  const [hub, store] = [await mockHub(t), await serveFolder(t, llama)];
  const headers = {
    location: `${store.url}/${WEIGHTS}?signed`,
    "x-linked-etag": `"${DIGEST}"`,
    "x-linked-size": bytes.length,
  };
  hub.intercept = ({ name }, response) => name === WEIGHTS && response.writeHead(302, headers).end();
  // The first answer states no length, and ends early as if it were whole.
  store.intercept = ({ range }, response) =>
    range === undefined && response.writeHead(200, { etag: '"another"' }).end(bytes.subarray(0, 5000));
  assertWorks(await load());
  assert.deepEqual(
    store.requests.map(({ range }) => range),
    [undefined, "bytes=4999-"],
  );
});

test("a part that has gone bad on the disk never becomes the cached file", async (t) => {
  const hub = await mockHub(t);
  hub.intercept = ({ name }, response) =>
    void (name === WEIGHTS && response.setHeader("x-linked-etag", `W/"${DIGEST}"`));
  await interrupt(hub);
  const part = join(process.env.MARGAY_CACHE, cached()[0]);
  writeFileSync(part, readFileSync(part).fill(7, 50_000, 50_004));
  await assertRejects(load(), m.FileError, /arrived corrupt/);
  assert.deepEqual(cached(), []);
  assertWorks(await load());
});

test("a weak tag is not resumed from, and what a killed download left is cleared", async (t) => {
  const hub = await mockHub(t);
  const headers = { etag: 'W/"same"', "content-length": bytes.length };
  hub.intercept = ({ name }, response) =>
    name === WEIGHTS &&
    forWeights(hub).length === 1 &&
    response.writeHead(200, headers).write(bytes.subarray(0, 5000), () => response.socket.end()) !== undefined;
  assertWorks(await load());
  assert.deepEqual(
    forWeights(hub).map(({ range }) => range),
    [undefined, undefined],
  );
  const path = join(process.env.MARGAY_CACHE, cached()[0]);
  renameSync(path, `${path}.killed.tmp`);
  utimesSync(`${path}.killed.tmp`, 0, 0);
  assertWorks(await load());
  assert.equal(cached().length, 1);
});

test("a body that comes compressed is unpacked", async (t) => {
  const hub = await mockHub(t);
  hub.intercept = ({ name }, response) =>
    [WEIGHTS, "config.json"].includes(name) &&
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(readFileSync(join(llama, name))));
  assertWorks(await load());
});

test("a wait that the server asks for is kept, unless it is too long or the load is aborted", async (t) => {
  const hub = await mockHub(t);
  for (const headers of [{ "retry-after": 3600 }, { ratelimit: '"resolvers";r=0;t=3600' }]) {
    hub.requests.length = 0;
    hub.intercept = (_, response) => response.writeHead(429, headers).end();
    await assertRejects(load(), m.FileError, /answered 429, and asks for a wait of 3600 s/);
    assert.equal(hub.requests.length, 1);
  }
  // The usual pause would have brought a second request before the abort.
  const controller = new AbortController();
  hub.intercept = (_, response) => {
    setTimeout(() => controller.abort(new Error("enough")), 400);
    return response.writeHead(429, { "retry-after": 200 }).end();
  };
  await assert.rejects(load({ signal: controller.signal }), /enough/);
  assert.equal(hub.requests.length, 2);
});

test("a refresh that the server refuses leaves the cached model", async (t) => {
  const hub = await mockHub(t);
  await load();
  hub.intercept = (_, response) => response.writeHead(401).end();
  await assertRejects(load({ refresh: true }), m.FileError, /401/);
  assertWorks(await load());
});

test("all of a model's shards come from one commit, although its branch moves", async (t) => {
  const [hub, commits] = [await mockHub(t), ["a", "b"].map((digit) => digit.repeat(40))];
  const folders = [writeFolder(shardedFiles()), writeFolder(shardedFiles(zeroed))];
  const stores = await Promise.all(folders.map((folder) => serveFolder(t, folder)));
  let [head, refused] = [0, "sub/b #2.safetensors"];
  hub.intercept = ({ name, url }, response) => {
    const at = url.includes("/main/") ? head : commits.findIndex((commit) => url.includes(`/resolve/${commit}/`));
    if (name === refused) return response.writeHead(403).end();
    return response.writeHead(307, { "x-repo-commit": commits[at], location: stores[at].url + url }).end();
  };
  await assertRejects(load(), m.FileError, /403/);
  [head, refused] = [1, undefined];
  assertWorks(await load());
  assert.deepEqual(stores[1].requests, []);

  // A refresh that is cut short changes nothing, and one that ends moves all the files on.
  refused = "sub/b #2.safetensors";
  await assertRejects(load({ refresh: true }), m.FileError, /403/);
  assertWorks(await load());
  refused = undefined;
  await load({ refresh: true });
  const parameters = (await load()).model.parameters();
  assert.ok(parameters.every((parameter) => parameter.abs().max().item() === 0));
});

test("the address of a file's page or a folder's page stands for it", async (t) => {
  const hub = await mockHub(t);
  for (const page of ["blob/main/sub/q 1.gguf", "tree/main"])
    assertWorks(await languageModel(`${hub.url}/owner/tiny/${page}`));
  assert.ok(hub.requests.every(({ url }) => url.startsWith("/owner/tiny/resolve/main/")));
});

test("no revision or file name leaves its repository, or the cache", async (t) => {
  const files = shardedFiles();
  const folder = writeFolder(files);
  const hub = await mockHub(t, folder);
  for (const revision of ["..", ".", "", "\ud800"])
    await assertRejects(load({ revision }), m.ValueError, /cannot be a revision/);
  await assertRejects(languageModel("owner/tiny/../../x/y.gguf"), m.ValueError, /cannot be a revision, or a file/);
  assert.deepEqual(hub.requests, []);
  const withShard = (shard) => {
    writeFolder({ [`${WEIGHTS}.index.json`]: { weight_map: { x: shard } } }, folder);
    return load({ refresh: true });
  };
  for (const shard of ["../x", "a/../../x", "..\\x", ".. /x", "/x", "//x/y", `${hub.url}/x`, "", "\ud800"]) {
    await assertRejects(withShard(shard), m.FileError, /outside its folder/);
  }
  for (const shard of ["%2e%2e/%2e%2e/x", "c:x", "a?b"]) await assertRejects(withShard(shard), m.FileError, /404/);
  assert.ok(hub.requests.every(({ url }) => url.startsWith("/owner/tiny/resolve/main/") && !url.includes("?")));
  assert.equal(readdirSync(process.env.MARGAY_CACHE).length, 1);
});
