// What enters the cache, and what is shared with Hugging Face's own tools. Every server is a mock on the loopback address.
import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { languageModel, readModelFiles } from "margay/models";
import { assertWorks, bytes, llama, load, mockHub, WEIGHTS } from "./mock-hub.mjs";
import { assertRejects, ggufBytes } from "./support.mjs";
import { asGguf, llamaFiles, writeFolder } from "./tiny.mjs";

const COMMIT = "c".repeat(40);
const inCache = () => readdirSync(process.env.MARGAY_CACHE, { recursive: true }).filter((name) => /[\\/]/.test(name));

/** Puts the tiny model where `hf download` would, but for some files. */
function shareModel(...without) {
  const repository = join(process.env.HF_HOME, "hub/models--owner--tiny");
  cpSync(llama, join(repository, "snapshots", COMMIT), { recursive: true });
  for (const name of without) rmSync(join(repository, "snapshots", COMMIT, name));
  const absent = ["special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "generation_config.json"];
  writeFolder(
    { "refs/main": COMMIT, ...Object.fromEntries(absent.map((name) => [`.no_exist/${COMMIT}/${name}`, ""])) },
    repository,
  );
  return repository;
}

test("the hub's token file is used, unless the environment has a token or forbids it", async (t) => {
  const hub = await mockHub(t);
  writeFolder({ token: "made-up-home\r\n", other: "made-up-path" }, process.env.HF_HOME);
  for (const [variables, sent] of [
    [{}, "Bearer made-up-home"],
    [{ HF_TOKEN_PATH: "$HF_HOME/other" }, "Bearer made-up-path"],
    [{ HF_TOKEN: "made-up" }, "Bearer made-up"],
    [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: "yes" }, undefined],
  ]) {
    Object.assign(process.env, variables);
    await readModelFiles("owner/tiny", (files) => files.settings("config.json"), { refresh: true });
    assert.equal(hub.requests.at(-1).authorization, sent);
  }
});

test("files in the hub's own cache are used, and the rest come from their commit", async (t) => {
  const hub = await mockHub(t);
  shareModel();
  assertWorks(await load());
  assert.deepEqual([hub.requests, inCache()], [[], []]);
  shareModel(WEIGHTS);
  hub.intercept = ({ url }, response) =>
    void response.setHeader("x-repo-commit", url.includes(COMMIT) ? COMMIT : "d".repeat(40));
  assertWorks(await load());
  assert.equal(hub.requests.at(-1).url, `/owner/tiny/resolve/${COMMIT}/${WEIGHTS}`);
});

test("HF_HUB_OFFLINE makes no request, and names what is not cached", async (t) => {
  const hub = await mockHub(t);
  process.env.HF_HUB_OFFLINE = "1";
  await assertRejects(load(), m.FileError, /config\.json is not in the cache, and HF_HUB_OFFLINE/);
  rmSync(join(shareModel(), ".no_exist"), { recursive: true });
  assertWorks(await load());
  shareModel(WEIGHTS);
  await assertRejects(load(), m.FileError, /HF_HUB_OFFLINE/);
  assert.deepEqual(hub.requests, []);
});

test("a cache that knows of fewer optional files opens without its server", async (t) => {
  const hub = await mockHub(t);
  await load();
  for (const name of inCache().filter((name) => name.endsWith(".absent"))) rmSync(join(process.env.MARGAY_CACHE, name));
  hub.requests.length = 0;
  hub.intercept = (_, response) => response.writeHead(403).end();
  assertWorks(await load());
  assert.equal(hub.requests.length, 1);
});

test("a bad reply is an error, and is not cached", async (t) => {
  const folder = writeFolder({ ...llamaFiles(), "generation_config.json": { max_new_tokens: 1 } });
  const hub = await mockHub(t, folder);
  for (const [file, status, headers, body, pattern] of [
    ["generation_config.json", 404, {}, "", /404 for .*generation_config\.json, but without its usual sign/],
    ["tokenizer_config.json", 404, {}, "", /404 for .*tokenizer_config\.json, but without its usual sign/],
    ["generation_config.json", 200, { "content-type": "text/html" }, "busy", /gave an HTML page/],
    ["generation_config.json", 200, {}, '{"error": "busy"}', /a server's error in place of the file/],
    ["chat_template.jinja", 200, {}, "<!DOCTYPE html>", /is an HTML page/],
    ["config.json", 200, {}, '{"status": 1}', /model_type is missing/],
  ]) {
    hub.intercept = ({ name }, response) =>
      name === file
        ? response.writeHead(status, headers).end(body)
        : !readdirSync(folder).includes(name) && response.writeHead(404, { "x-error-code": "EntryNotFound" }).end();
    await assertRejects(load(), m.FileError, pattern);
    assert.deepEqual(inCache(), []);
  }
  hub.intercept = ({ name }, response) => name === WEIGHTS && response.writeHead(404).end();
  await assertRejects(load(), m.FileError, /has neither model\.safetensors/);
  hub.intercept = () => {};
  assertWorks(await load());
});

test("a refresh that brings a bad file keeps the working copy", async (t) => {
  const hub = await mockHub(t);
  await load();
  const before = inCache();
  for (const [file, body] of [
    [WEIGHTS, bytes.subarray(0, 9000)],
    ["tokenizer.json", readFileSync(join(llama, "tokenizer.json")).subarray(0, 100)],
    ["config.json", JSON.stringify({ ...llamaFiles()["config.json"], num_hidden_layers: 3 })],
  ]) {
    hub.intercept = ({ name }, response) => name === file && response.writeHead(200).end(body);
    await assertRejects(load({ refresh: true }), m.FileError, /./);
    hub.intercept = assert.fail;
    assertWorks(await load());
    assert.deepEqual(inCache(), before);
  }
});

test("all the parts of a split GGUF model are downloaded", async (t) => {
  const [metadata, tensors] = asGguf(llamaFiles());
  const [first, second] = [[0, 5], [5]].map((range) => Object.fromEntries(Object.entries(tensors).slice(...range)));
  const parts = {
    "q 4/a b-00001-of-00002.gguf": ggufBytes({ ...metadata, "split.count": 2 }, first),
    "q 4/a b-00002-of-00002.gguf": ggufBytes({ "split.count": 2 }, second),
  };
  await mockHub(t, writeFolder(parts));
  assertWorks(await languageModel("owner/tiny/q 4/a b-00001-of-00002.gguf"));
});
