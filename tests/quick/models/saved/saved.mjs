// Tiny models as transformers and sentence-transformers save them, and those libraries' results. See `record.py`.
import { readFileSync } from "node:fs";
import * as m from "margay";
import { writeFolder } from "../tiny.mjs";

export const record = JSON.parse(readFileSync(new URL("record.json", import.meta.url), "utf8"));

/** Fixed, uneven numbers from -1 to 1. */
export const wave = (count, phase) => Array.from({ length: count }, (_, at) => Math.sin(phase + at * at * 0.37));

function filled(name, shape) {
  const count = shape.reduce((a, b) => a * b);
  const phase = [...name].reduce((sum, letter, at) => sum + at * letter.charCodeAt(0), 0);
  const [spread, centre] =
    shape.length > 1 ? [2 / Math.sqrt(count / shape[0]), 0] : [0.3, Number(/(weight|running_var)$/.test(name))];
  return m.tensor(
    Float32Array.from(wave(count, phase), (value) => centre + spread * value),
    { shape },
  );
}

/** Writes a recorded model into a new folder. `edits` has more keys for its JSON files, or `undefined` to leave one out. */
export function saved(name, edits = {}) {
  const files = Object.entries(record.models[name].files).map(([file, at]) => {
    const contents = record.contents[at];
    if (!file.endsWith(".safetensors")) return [file, contents];
    return [file, Object.fromEntries(Object.entries(contents).map(([key, shape]) => [key, filled(key, shape)]))];
  });
  const all = Object.fromEntries(files);
  for (const [file, keys] of Object.entries(edits)) all[file] = keys && { ...all[file], ...keys };
  return writeFolder(Object.fromEntries(Object.entries(all).filter(([, contents]) => contents !== undefined)));
}

/** The models that have results of this kind, as `[name, results]`. */
export const modelsWith = (kind) => Object.entries(record.models).filter(([, results]) => kind in results);

export const images = [
  [45, 70],
  [21, 16],
].map(([height, width]) =>
  m.tensor(
    Uint8Array.from(wave(height * width * 3, 1), (value) => (value + 1) * 127.5),
    { shape: [height, width, 3] },
  ),
);

export const soundOf = (length) => ({
  samples: Float32Array.from(wave(length, 2), (value, at) => value * Math.sin(at / 900) ** 3),
  sampleRate: 16000,
});
