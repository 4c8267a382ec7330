import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { embedder, languageModel } from "margay/models";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { assertRejects, ggufBytes } from "./support.mjs";
import { asGguf, bertFiles, llamaFiles, writeFolder } from "./tiny.mjs";

const POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 269060552\n`;
const PAGE = "<!DOCTYPE html>\n<html><head><title>502 Bad Gateway</title></head><body>Bad Gateway</body></html>";
const llama = llamaFiles();
const [metadata, tensors] = asGguf(llama);

const refusesFolder = (changes, pattern) =>
  assertRejects(languageModel(writeFolder({ ...llama, ...changes })), m.FileError, pattern);
const refusesConfig = (changes, pattern) =>
  refusesFolder({ "config.json": { ...llama["config.json"], ...changes } }, pattern);
const refusesGguf = (bytes, pattern) =>
  assertRejects(languageModel(join(writeFolder({ "model.gguf": bytes }), "model.gguf")), m.FileError, pattern);

test("a Git LFS pointer, an HTML page or half a file in place of weights is named", async () => {
  const whole = readFileSync(join(writeFolder(llama), "model.safetensors"));
  const absurd = Buffer.concat([Buffer.from(BigUint64Array.of(2n ** 60n).buffer), whole.subarray(8)]);
  await refusesFolder({ "model.safetensors": POINTER }, /^languageModel: .*model\.safetensors.*Git LFS/);
  await refusesFolder({ "model.safetensors": PAGE }, /model\.safetensors.*HTML/);
  await refusesFolder({ "model.safetensors": whole.subarray(0, whole.length / 2) }, /model\.safetensors.*truncated/);
  await refusesFolder({ "model.safetensors": absurd }, /model\.safetensors.*header/);
  await refusesGguf(POINTER, /model\.gguf.*Git LFS/);
  await refusesGguf(PAGE, /model\.gguf.*HTML/);
  await refusesGguf(ggufBytes(metadata, tensors).subarray(0, 50_000), /model\.gguf.*truncated/);
  await refusesGguf(whole, /it is safetensors/);
  await assertRejects(
    embedder(writeFolder({ ...bertFiles(), "model.safetensors": POINTER })),
    m.FileError,
    /^embedder: .*Git LFS/,
  );
});

test("so are they in place of a JSON file", async () => {
  await refusesFolder({ "tokenizer.json": POINTER }, /tokenizer\.json is a Git LFS pointer/);
  await refusesFolder({ "config.json": PAGE }, /config\.json is an HTML page/);
  await refusesFolder({ "config.json": '{"model_type": "lla' }, /config\.json is not a JSON object/);
  await refusesFolder({ "config.json": "null" }, /config\.json is not a JSON object/);
  await refusesFolder({ "tokenizer.json": {} }, /tokenizer\.json: the tokenizer cannot be read/);
});

test("JSON that is vast or of odd types, and a checkpoint in place of weights, are refused", async () => {
  await refusesFolder({ "config.json": "[".repeat(8_000_001) }, /config\.json.*more values than the limit/);
  const folder = writeFolder(llama);
  truncateSync(join(folder, "tokenizer.json"), 2e9);
  await assertRejects(languageModel(folder), m.FileError, /tokenizer\.json is past the limit/);
  const modules = [{ type: { toString: 0 } }];
  await assertRejects(embedder(writeFolder({ ...bertFiles(), "modules.json": modules })), m.FileError, /type must be/);
  await refusesFolder({ "model.safetensors": { ...llama["model.safetensors"], step: 3 } }, /a checkpoint.*"step"/);
  await refusesGguf(ggufBytes({ ...metadata, "tokenizer.ggml.token_type": [1] }, tensors), /a number for each of the/);
});

test("a missing file is named", async () => {
  await refusesFolder({ "config.json": undefined }, /has no config\.json/);
  const { "model.safetensors": _, ...rest } = llama;
  await assertRejects(languageModel(writeFolder(rest)), m.FileError, /neither model\.safetensors nor/);
  await assertRejects(languageModel("./no/such/folder"), m.FileError, /no file or folder "\.\/no\/such\/folder"/);
  const index = { weight_map: { a: "../other/model.safetensors" } };
  await assertRejects(
    languageModel(writeFolder({ ...rest, "model.safetensors.index.json": index })),
    m.FileError,
    /outside its folder/,
  );
});

test("an unknown architecture or variant is named before any weight is read", async () => {
  await refusesFolder(
    { "config.json": { model_type: "mamba" }, "model.safetensors": "" },
    /unknown architecture.*"mamba".*llama, mistral/,
  );
  await refusesGguf(
    ggufBytes({ ...metadata, "general.architecture": "rwkv" }, tensors),
    /unknown architecture.*"rwkv"/,
  );
  await assertRejects(embedder(writeFolder(llama)), m.FileError, /"llama" is a language model, not a text encoder/);
  await refusesConfig({ rope_scaling: { rope_type: "axial" } }, /unknown RoPE scaling "axial"/);
  await refusesConfig({ hidden_act: "mish" }, /unknown activation "mish"/);
  await refusesGguf(
    ggufBytes({ ...metadata, "tokenizer.ggml.pre": "superbpe" }, tensors),
    /unknown pre-tokenizer "superbpe"/,
  );
});

test("a configuration that is absurd, or that its weights do not fit, is refused and frees them", async () => {
  writeFolder(llama); // brings back any weights that have spilled
  const before = m.memory({ collect: false }).live;
  await refusesConfig({ num_hidden_layers: 2 ** 40 }, /no tensor model\.layers\.2\./);
  await refusesConfig({ num_hidden_layers: 1 }, /tensor model\.layers\.1\..*does not use/);
  await refusesConfig({ intermediate_size: 2 ** 20 }, /gate_proj\.weight has shape \[96, 64\], but .* \[1048576, 64\]/);
  await refusesConfig({ head_dim: 2 ** 40 }, /head's size/);
  await refusesConfig({ num_key_value_heads: 3 }, /3 key heads do not divide 4/);
  await refusesConfig({ hidden_size: "64" }, /hidden_size must be a whole number from 1 up, not "64"/);
  await refusesConfig({ tie_word_embeddings: false }, /no tensor lm_head\.weight/);
  await refusesGguf(
    ggufBytes({ ...metadata, "llama.block_count": undefined }, tensors),
    /llama\.block_count is missing/,
  );
  assert.ok(m.memory({ collect: false }).live <= before);
  await refusesConfig({ intermediate_size: 2 ** 40 }, /configuration cannot be built.*1099511627776/);
});

test("a missing peer is named, and only a chat needs the one for templates", () => {
  const project = writeFolder(llama);
  cpSync(inRoot("dist/node"), join(project, "margay"), { recursive: true });
  const script = `require("./margay/models.cjs").languageModel(".")
    .then((model) => model.generate([{ role: "user", content: "hi" }]).next())
    .catch((error) => console.log(error.message))`;
  const run = () =>
    execFileSync(process.execPath, ["--input-type=commonjs", "--eval", script], { cwd: project, encoding: "utf8" });
  assert.match(run(), /^languageModel: tokenising needs .*npm install @huggingface\/tokenizers/);
  const peer = "node_modules/@huggingface/tokenizers";
  cpSync(inRoot(peer), join(project, peer), { recursive: true });
  assert.match(run(), /chat template needs .*npm install @huggingface\/jinja/);
});
