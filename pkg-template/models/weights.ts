// A model's tensors: read one at a time, converted as they arrive, then handed to layers by name.
import * as m from "../index.js";
import type { Files, Found } from "./files/source.js";
import { RECORD, show } from "./options.js";

export interface Reading {
  /** Sees a file's header before any of its tensors are read. */
  onHeader(header: m.FileHeader, label: string): void;
  /** Hugging Face's name for a tensor of the file, or `undefined` to leave it unread. */
  rename(name: string): string | undefined;
  /** The tensor as the model keeps it. */
  convert(tensor: m.Tensor, name: string): m.Tensor;
}

const INDEX = "model.safetensors.index.json";

/** The files that hold the weights: the one that the source names, `model.safetensors`, or an index's shards. */
async function* weightFiles(files: Files): AsyncGenerator<[Found, holds: (name: string) => boolean]> {
  const { weights: named } = files;
  if (!named?.endsWith(".index.json")) {
    const single = await files.open(named ?? "model.safetensors", named === undefined);
    if (single !== undefined) return yield [single, () => true];
    if ((await files.open(INDEX, true)) === undefined) {
      throw new m.FileError(`${files.label} has neither model.safetensors nor ${INDEX}`);
    }
  }
  const index = await files.settings(named ?? INDEX);
  const places = index.required("weight_map", RECORD);
  for (const shard of new Set(Object.values(places))) {
    if (typeof shard !== "string") throw index.fault(`weight_map must hold file names, not ${show(shard)}`);
    // The index decides where a tensor comes from, so a copy in another shard is passed over.
    yield [await files.open(shard), (name) => places[name] === shard];
  }
}

export class Weights {
  private readonly waiting = new Map<string, m.Tensor>();
  private readonly taken: m.Tensor[] = [];

  constructor(private readonly files: Files) {}

  async read({ onHeader, rename, convert }: Reading): Promise<void> {
    for await (const [{ stored, label, evict }, holds] of weightFiles(this.files)) {
      let isSound = false;
      try {
        const tensors = await m.loadFrom(stored, {
          signal: this.files.options.signal,
          onHeader(header) {
            isSound = true;
            onHeader(header, label);
          },
          filter: (name) => holds(name) && rename(name) !== undefined,
          transform: (tensor, name) => convert(tensor, rename(name) as string),
        });
        const other = Object.keys(tensors).find((name) => !(tensors[name] instanceof m.Tensor));
        if (other !== undefined)
          throw new m.FileError(`${label} is a checkpoint, not weights alone: it holds ${show(other)}`);
        for (const [name, tensor] of Object.entries(tensors)) this.waiting.set(rename(name) as string, tensor);
      } catch (cause) {
        if (isSound || !(cause instanceof m.FileError)) throw cause;
        await evict();
        // The message starts with the op and what it read, which may be only the cache's copy.
        const fault = cause.message.replace(`${cause.op}: `, "").replace(`${stored}: `, "");
        throw new m.FileError(`${label}: ${fault}`, undefined, { cause });
      }
    }
  }

  has(name: string): boolean {
    return this.waiting.has(name);
  }

  /** A tensor as a frozen parameter. */
  take(name: string, ...shape: number[]): m.Tensor {
    const tensor = this.waiting.get(name);
    if (tensor === undefined) throw new m.FileError(`${this.files.label} has no tensor ${name}`);
    if (tensor.shape.join() !== shape.join()) {
      throw new m.FileError(
        `${this.files.label}: ${name} has shape [${tensor.shape.join(", ")}], but the configuration needs [${shape.join(", ")}]`,
      );
    }
    const parameter = new m.nn.Parameter(tensor, false);
    this.waiting.delete(name);
    this.taken.push(parameter);
    tensor.dispose();
    return parameter;
  }

  /** A tensor that no layer took belongs to a variant of the architecture, which would give wrong answers. */
  requireAllTaken(): void {
    const [name] = this.waiting.keys();
    if (name !== undefined)
      throw new m.FileError(`${this.files.label} has a tensor ${name}, which this architecture does not use`);
  }

  /** Frees all that was read, after a failure. */
  dispose(): void {
    for (const tensor of [...this.waiting.values(), ...this.taken]) tensor.dispose();
  }
}
