// Tokenizers and chat templates, against transformers.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import { languageModel, tokenizer } from "margay/models";
import { assertRejects, ggufBytes } from "./support.mjs";
import { asGguf, llamaFiles, TOKENS, writeFolder } from "./tiny.mjs";
import { MESSAGES, TEMPLATES, TEXTS, TOKENIZERS, withTemplate } from "./tiny-tokenizers.mjs";

const answers = JSON.parse(readFileSync(new URL("decoder-answers.json", import.meta.url), "utf8"));
const render = async (template, messages = MESSAGES, options = {}) =>
  (await tokenizer(writeFolder(withTemplate(template)))).applyChatTemplate(messages, options);

for (const [name, files] of Object.entries(TOKENIZERS)) {
  test(`${name}: the ids are transformers'`, async () => {
    const loaded = await tokenizer(writeFolder(files()));
    assert.deepEqual(
      TEXTS.map((text) => loaded.encode(text).join(" ")),
      answers.tokenizers[name],
    );
  });
}

test("templates give transformers' text", async () => {
  assert.deepEqual(await Promise.all(TEMPLATES.map((template) => render(template))), answers.templates);
  assert.equal(
    await render("{{ enable_thinking }} {{ tools[0] }}", MESSAGES, {
      variables: { enable_thinking: false, tools: ["a"] },
    }),
    "False a",
  );
});

test("strftime_now takes Python's codes", async (t) => {
  const Real = Date;
  t.after(() => Object.assign(globalThis, { Date: Real }));
  globalThis.Date = class extends Real {
    constructor(...args) {
      super(...(args.length === 0 ? [2021, 0, 3, 15, 4, 5] : args));
    }
  };
  assert.equal(
    await render("{{ strftime_now('%A %a %B %-d %e %y %j %U %W %G-%V-%u %I%p %F %T %%d %Q') }}"),
    "Sunday Sun January 3  3 21 003 01 00 2020-53-7 03PM 2021-01-03 15:04:05 %d %Q",
  );
});

test("a template that never ends is stopped, and a long conversation is not", async () => {
  for (const template of [
    "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}{% endfor %}{% endfor %}{% endfor %}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{% set ns = namespace(s='ab') %}{% for a in range(40) %}{% set ns.s = ns.s + ns.s %}{% endfor %}",
  ]) {
    await assertRejects(render(template), m.ValueError, /template failed: it did not end within the limit/);
  }
  await assertRejects(render("{{ range(10 ** 12) }}"), m.ValueError, /range must end within 100000/);
  const pairs =
    "{% for a in messages %}{% for b in messages %}{% if a.role != b.role %}.{% endif %}{% endfor %}{% endfor %}";
  assert.equal((await render(pairs, Array(100).fill(MESSAGES).flat())).length, 20_000);
});

test("a text file may start with a byte order mark and hold Python's numbers, but must be UTF-8", async () => {
  const files = withTemplate("\ufeff{{ eos_token }}");
  const config = '\ufeff{"model_max_length": Infinity, "low": -Infinity, "odd": NaN, "eos_token": "\\" NaN"}';
  const loaded = await tokenizer(writeFolder({ ...files, "tokenizer_config.json": config }));
  assert.equal(await loaded.applyChatTemplate(MESSAGES), '" NaN');
  for (const bytes of [Buffer.from("é", "latin1"), Buffer.from("\ufeffa", "utf16le")]) {
    await assertRejects(
      tokenizer(writeFolder({ ...files, "chat_template.jinja": bytes })),
      m.FileError,
      /chat_template\.jinja is not UTF-8/,
    );
  }
  await assertRejects(
    tokenizer(writeFolder({ "config.json": { model_type: "bert" } })),
    m.FileError,
    /neither tokenizer\.json nor vocab\.txt/,
  );
});

test("each of llama.cpp's names for a pre-tokenizer cuts as its family does", async () => {
  const [metadata, tensors] = asGguf(llamaFiles());
  const merges = [...metadata["tokenizer.ggml.merges"], "t H", ". Ċ"];
  const tokens = [...TOKENS, "tH", ".Ċ"];
  const own = {
    "tokenizer.ggml.merges": merges,
    "tokenizer.ggml.tokens": tokens,
    "tokenizer.ggml.token_type": undefined,
  };
  for (const [names, expected] of Object.entries({
    "gpt-2 phi-2 olmo": "0|0|12|Ġ|Ġt|H|Ġcat|.|Ċ|x",
    "default falcon": "0|0|1|2|Ġ|Ġt|H|Ġcat|.|Ċ|x",
    "starcoder command-r": "0|0|1|2|Ġ|Ġt|H|Ġcat|.|Ċ|x",
    "deepseek-r1-qwen stablelm2 dbrx deepseek-v3 gpt-4o": "0|0|1|2|Ġ|Ġt|H|Ġcat|.Ċ|x",
    "llama3 falcon3 tekken": "<|start|>|0|0|1|2|Ġ|Ġt|H|Ġcat|.Ċ|x",
  })) {
    for (const name of names.split(" ")) {
      const model = await languageModel(
        new Blob([ggufBytes({ ...metadata, ...own, "tokenizer.ggml.pre": name }, tensors)]),
      );
      const pieces = (text) =>
        model.tokenizer
          .encode(text)
          .map((id) => tokens[id])
          .join("|");
      assert.equal(pieces("0012  tH cat.\nx"), expected, name);
      assert.equal(pieces("tH").endsWith("t|H"), ["tekken", "gpt-4o"].includes(name), name);
    }
  }
});
