// A model's tensors: read one at a time, converted as they arrive, then bound to a network's layers by name.
import * as m from "../index.js";
import type { Files } from "./files/source.js";
import { weightFiles } from "./files/weight-files.js";
import { show } from "./options.js";

/** A network that is yet to be built, and how a file's tensors fit it. */
export interface Blueprint<Network extends m.nn.Module> {
  /** The name that a checkpoint with a head puts before the tensors of its body, such as `"model"`. It is taken off. */
  readonly prefix?: string | undefined;
  /**
   * The key in the network of a tensor of the file, or `undefined` to leave it unread. Without this, it is the tensor's
   * own name. Keys match in either spelling, so `self_attn.q_proj` goes to the field `selfAttn.qProj`.
   */
  rename?(name: string): string | undefined;
  /** Gives what to keep of a tensor that has just been read onto the CPU, such as its transpose. */
  convert?(tensor: m.Tensor, key: string): m.Tensor;
  /** Makes the network from `nn`'s layers. Their parameters take no memory, and get the file's tensors afterwards. */
  build(weights: Weights): Network;
}

export interface Reading {
  /** Sees a file's header before any of its tensors are read. */
  onHeader(header: m.FileHeader, label: string): void;
  /** The key of a tensor of the file, or `undefined` to leave it unread. */
  rename(name: string): string | undefined;
  /** The tensor as the model keeps it. */
  convert(tensor: m.Tensor, key: string): m.Tensor;
}

/** What `selfAttn` and `self_attn` have in common. */
const spelling = (key: string): string => key.replaceAll("_", "").toLowerCase();
const showShape = (shape: readonly number[]): string => `[${shape.join(", ")}]`;

/** The tensors of a model's files, by their keys in the network. */
export class Weights {
  /** Each with its name in the file, for messages. */
  readonly #waiting = new Map<string, { name: string; tensor: m.Tensor }>();
  readonly #taken: m.Tensor[] = [];
  readonly #files: Files;

  /** @internal */
  constructor(files: Files) {
    this.#files = files;
  }

  /** @internal */
  async read({ onHeader, rename, convert }: Reading, folder = ""): Promise<void> {
    for await (const [{ stored, label, evict }, holds] of weightFiles(this.#files, folder)) {
      let isSound = false;
      try {
        const tensors = await m.loadFrom(stored, {
          signal: this.#files.options.signal,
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
        for (const [name, tensor] of Object.entries(tensors)) {
          this.#waiting.set(spelling(rename(name) as string), { name, tensor });
        }
      } catch (cause) {
        if (isSound || !(cause instanceof m.FileError)) throw cause;
        await evict();
        // The message starts with the op and what it read, which may be only the cache's copy.
        const fault = cause.message.replace(`${cause.op}: `, "").replace(`${stored}: `, "");
        throw new m.FileError(`${label}: ${fault}`, undefined, { cause });
      }
    }
  }

  has(key: string): boolean {
    return this.#waiting.has(spelling(key));
  }

  shapeOf(key: string): readonly number[] | undefined {
    return this.#waiting.get(spelling(key))?.tensor.shape;
  }

  /** `count` layers. A count that no file of this size could fill is cut short, and then fails at the first gap. */
  stack<Layer>(count: number, make: (at: number) => Layer): Layer[] {
    return Array.from({ length: Math.min(count, this.#waiting.size + 1) }, (_, at) => make(at));
  }

  /** For two tied tensors, of which a file may store either: gives `key` the tensor of `other` if it has none. */
  tie(key: string, other: string): void {
    const found = this.#waiting.get(spelling(other));
    if (found === undefined || this.has(key)) return;
    this.#waiting.delete(spelling(other));
    this.#waiting.set(spelling(key), found);
  }

  /** Frees a tensor that the network has no use for, if the file has it. */
  drop(key: string): void {
    this.#waiting.get(spelling(key))?.tensor.dispose();
    this.#waiting.delete(spelling(key));
  }

  /** Removes a tensor from the waiting ones. `missing` is its name in an error if there is none. */
  #claim(key: string, shape: readonly number[], missing = key): m.Tensor {
    const [found, { label }] = [this.#waiting.get(spelling(key)), this.#files];
    if (found === undefined) throw new m.FileError(`${label} has no tensor ${missing}`);
    const [given, wanted] = [showShape(found.tensor.shape), showShape(shape)];
    if (given !== wanted) {
      throw new m.FileError(`${label}: ${found.name} has shape ${given}, but the configuration needs ${wanted}`);
    }
    this.#waiting.delete(spelling(key));
    return found.tensor;
  }

  /** A tensor as a frozen parameter, for a field that belongs to none of `nn`'s layers. */
  take(key: string, ...shape: number[]): m.Tensor {
    const tensor = this.#claim(key, shape);
    const parameter = new m.nn.Parameter(tensor, false);
    this.#taken.push(parameter);
    tensor.dispose();
    return parameter;
  }

  /** @internal Freezes a network, and points each of its parameters and saved buffers at the tensor of its key. */
  bind(network: m.nn.Module, prefix: string | undefined): void {
    network.requiresGrad_(false);
    const keys = m.tidy(() => Object.keys(network.stateDict()));
    // A tensor that has several keys is listed under its first one.
    const targets = new Map([...network.namedParameters(), ...network.namedBuffers()]);
    const names = [...this.#waiting.values()].map(({ name }) => name);
    for (const key of keys) {
      const target = targets.get(key);
      if (target === undefined) this.drop(key);
      if (target === undefined || this.#taken.includes(target)) continue;
      // Old checkpoints have no such counter, and only training reads it.
      if (key.endsWith("numBatchesTracked") && !this.has(key)) continue;
      const tensor = this.#claim(key, target.shape, this.has(key) ? key : storedName(key, prefix, names));
      target.replace(tensor);
      tensor.dispose();
    }
  }

  /** @internal A tensor that no layer took belongs to a variant of the architecture, which would give wrong answers. */
  requireAllTaken(): void {
    const [first] = this.#waiting.values();
    if (first !== undefined)
      throw new m.FileError(`${this.#files.label} has a tensor ${first.name}, which this architecture does not use`);
  }

  /** @internal Frees all that was read, after a failure. */
  dispose(): void {
    for (const { tensor } of this.#waiting.values()) tensor.dispose();
    for (const tensor of this.#taken) tensor.dispose();
  }
}

/** A key as the file would spell it, judging by the names of its other tensors. */
function storedName(key: string, prefix: string | undefined, names: readonly string[]): string {
  const name = key.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return names.some((other) => other.startsWith(`${prefix}.${name.split(".")[0]}.`)) ? `${prefix}.${name}` : name;
}

export interface NetworkOptions {
  /** Gives each tensor its dtype, after the blueprint's own `convert`. Without this, floats become float32. */
  cast?: ((tensor: m.Tensor, key: string) => m.Tensor) | undefined;
  /** The folder of the weights inside the model's own, such as `"2_Dense/"`. */
  folder?: string | undefined;
}

const asFloat32 = (tensor: m.Tensor): m.Tensor => (tensor.isFloatingPoint() ? tensor.cast("float32") : tensor);

/**
 * Builds a network on the default device, with frozen weights from a model's files, ready for inference. Where the
 * configuration is in the weights' own file, as in GGUF, `plan` is a function of each file's header.
 *
 * @throws {FileError} If a tensor is missing, has the wrong shape, or is left over.
 */
export async function loadNetwork<Network extends m.nn.Module>(
  files: Files,
  plan: Blueprint<Network> | ((header: m.FileHeader, label: string) => Blueprint<Network>),
  { cast = asFloat32, folder }: NetworkOptions = {},
): Promise<Network> {
  const weights = new Weights(files);
  let blueprint = plan as Blueprint<Network>;
  let network: Network | undefined;
  const reading: Reading = {
    onHeader(header, label) {
      if (typeof plan === "function") blueprint = plan(header, label);
    },
    rename(name) {
      const { prefix } = blueprint;
      const bare = prefix !== undefined && name.startsWith(`${prefix}.`) ? name.slice(prefix.length + 1) : name;
      return blueprint.rename === undefined ? bare : blueprint.rename(bare);
    },
    convert: (tensor, key) => cast(blueprint.convert?.(tensor, key) ?? tensor, key),
  };
  function build(): Network {
    try {
      return m.nn.utils.withoutWeights(() => blueprint.build(weights));
    } catch (cause) {
      if (!(cause instanceof m.MargayError) || cause instanceof m.FileError) throw cause;
      throw new m.FileError(`${files.label}: its configuration cannot be built: ${cause.message}`, undefined, {
        cause,
      });
    }
  }
  try {
    await weights.read(reading, folder);
    network = build();
    weights.bind(network, blueprint.prefix);
    weights.requireAllTaken();
    return network.eval();
  } catch (error) {
    network?.dispose();
    weights.dispose();
    throw error;
  }
}
