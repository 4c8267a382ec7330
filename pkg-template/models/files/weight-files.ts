// Which of a model's files hold its weights.
import { RECORD, show } from "../options.js";
import { type Files, type Found, partsOf } from "./source.js";

/** What a folder is searched for, in the order that transformers prefers. */
const USUAL = [
  "model.safetensors",
  "model.safetensors.index.json",
  "pytorch_model.bin",
  "pytorch_model.bin.index.json",
];

/** A file, and which of the tensors in it count. */
type WeightFile = [Found, holds: (name: string) => boolean];

async function* shards(files: Files, folder: string, name: string): AsyncGenerator<WeightFile> {
  const index = await files.settings(folder + name);
  const places = index.required("weight_map", RECORD);
  for (const shard of new Set(Object.values(places))) {
    if (typeof shard !== "string") throw index.fault(`weight_map must hold file names, not ${show(shard)}`);
    // The index decides where a tensor comes from, so a copy in another shard is passed over.
    yield [await files.open(folder + shard), (tensor) => places[tensor] === shard];
  }
}

/** The file that the source names, or else the usual one in `folder`, which is empty or ends in a slash. */
export async function* weightFiles(files: Files, folder: string): AsyncGenerator<WeightFile> {
  const named = folder === "" ? files.weights : undefined;
  if (named?.endsWith(".index.json")) return yield* shards(files, folder, named);
  if (named !== undefined) {
    for (const part of partsOf(named)) yield [await files.open(part), () => true];
    return;
  }
  for (const name of USUAL) {
    const found = await files.open(folder + name, true);
    if (found === undefined) continue;
    return name.endsWith(".json") ? yield* shards(files, folder, name) : yield [found, () => true];
  }
  throw files.missing(...USUAL.map((name) => folder + name));
}
