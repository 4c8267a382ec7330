// All that a pickle from `torch.save` may name, and what margay makes of each. Any other name is refused.
import { product } from "../../ops/dims.js";
import { quoted } from "../headers.js";
import { MAX_NAME_BYTES, MAX_NESTING } from "../limits.js";
import type { Source } from "../source.js";
import { numpyCallees } from "./numpy.js";
import { type Callee, Dictionary, type Meanings, Stateful } from "./pickle.js";

const MAX_RANK = 64;

/** PyTorch's dtypes, by the bytes of an element. After a colon comes the start of the name of its storage class. */
const DTYPES_BY_WIDTH = {
  1: `bool:Bool uint8:Byte int8:Char qint8:QInt8 quint8:QUInt8 quint4x2:QUInt4x2 quint2x4:QUInt2x4 float4_e2m1fn_x2
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float8_e5m3fnu bits8 bits1x8 bits2x4 bits4x2`,
  2: "int16:Short uint16 float16:Half bfloat16:BFloat16 bits16",
  4: "int32:Int uint32 float32:Float qint32:QInt32 complex32 bcomplex32",
  8: "int64:Long uint64 float64:Double complex64:ComplexFloat",
  16: "complex128:ComplexDouble",
};

/** A dtype, or the storage class that stands for it. */
export class ElementType {
  constructor(
    readonly name: string,
    readonly width: number,
  ) {}
}

function elementTypes(): Map<string, ElementType> {
  const types = new Map([["torch.storage.UntypedStorage", new ElementType("uint8", 1)]]);
  for (const [width, names] of Object.entries(DTYPES_BY_WIDTH)) {
    for (const [name, storage] of names.split(/\s+/).map((pair) => pair.split(":"))) {
      const type = new ElementType(name, Number(width));
      types.set(`torch.${name}`, type);
      if (storage !== undefined)
        for (const module of ["torch", "torch.cuda"]) types.set(`${module}.${storage}Storage`, type);
    }
  }
  return types;
}

/** The bytes of a storage, which lie outside the pickle under their key. */
export interface StorageRecord {
  readonly key: string;
  readonly type: ElementType;
  readonly bytes: number;
}

/** A tensor as the pickle describes it. A storage by itself is a vector. */
export class TensorRecord {
  /** PyTorch conjugates and negates lazily, and saves that as two flags. */
  isConjugated = false;
  isNegated = false;

  constructor(
    readonly storage: StorageRecord,
    readonly type: ElementType,
    readonly offset: number,
    readonly shape: readonly number[],
    readonly strides: readonly number[],
  ) {}
}

const isSize = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;
const areSizes = (value: unknown): value is number[] =>
  Array.isArray(value) && value.length <= MAX_RANK && value.every(isSize);

/** Names that are passed as arguments, and never called. */
const LABELS = [
  /^torch\.(Tensor|nn\.parameter\.Parameter|per_(tensor|channel)_(affine(_float_qparams)?|symmetric))$/,
  /^(numpy\.ndarray|builtins\.(dict|list|int|long|float))$/,
];

/** Protocol 2 has Python 2's name for a module, and others have moved between versions of NumPy and Python. */
const currentName = (written: string): string =>
  written
    .replace(/^__builtin__\./, "builtins.")
    .replace(/^numpy\.core\./, "numpy._core.")
    .replace(/^pathlib\._local\./, "pathlib.");

export class TorchMeanings implements Meanings {
  /** The storages that the pickle has referred to. */
  readonly storages = new Map<string, StorageRecord>();
  readonly #source: Source;
  readonly #types = elementTypes();

  constructor(source: Source) {
    this.#source = source;
  }

  refuse(message: string): never {
    throw this.#source.error(message);
  }

  #corrupt(what: string): never {
    return this.refuse(`the pickle is corrupt: it has ${what} with the wrong arguments`);
  }

  readonly #list: Callee = ([items = []]) => (Array.isArray(items) ? [...items] : this.#corrupt("a collection"));
  readonly #data: Callee = ([data]) => (data instanceof TensorRecord ? data : this.#corrupt("a parameter"));
  readonly #bytes: Callee = ([bytes = new Uint8Array()]) => {
    if (typeof bytes === "string") return Uint8Array.from(bytes, (letter) => letter.charCodeAt(0));
    return bytes instanceof Uint8Array ? bytes : this.#corrupt("bytes");
  };

  /** Python 3 fills a dictionary after making it. Python 2 gave it pairs, and a `Counter` is given a dictionary. */
  readonly #dictionary: Callee = ([given = []]) => {
    if (given instanceof Dictionary) return given;
    const dictionary = new Dictionary();
    for (const pair of Array.isArray(given) ? given : [given]) {
      if (!Array.isArray(pair) || pair.length !== 2) this.#corrupt("a dictionary");
      dictionary.items.push(...pair);
    }
    return dictionary;
  };

  readonly #path: Callee = (parts) => {
    let path = "";
    for (const part of parts.length <= MAX_NESTING ? parts : this.#corrupt("a path")) {
      if (typeof part !== "string" || path.length + part.length > MAX_NAME_BYTES) this.#corrupt("a path");
      path += path === "" || "/\\".includes(path[path.length - 1]) ? part : `/${part}`;
    }
    return path || ".";
  };

  readonly #callees: Readonly<Record<string, Callee>> = {
    "torch._utils._rebuild_tensor": (args) => this.#tensor(args),
    "torch._utils._rebuild_tensor_v2": (args) => this.#tensor(args, args[6]),
    "torch._utils._rebuild_tensor_v3": (args) => this.#tensor(args, args[7], args[6]),
    "torch._utils._rebuild_qtensor": (args) => this.#tensor(args),
    "torch._utils._rebuild_parameter": this.#data,
    "torch._utils._rebuild_parameter_with_state": this.#data,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": this.#data,
    "torch._tensor._rebuild_from_type_v2": ([rebuild, , args]) =>
      typeof rebuild === "function" && this.#rebuildsTensor(rebuild) && Array.isArray(args)
        ? rebuild(args)
        : this.#corrupt("a tensor"),
    "torch.Size": this.#list,
    "torch.device": ([type, index]) =>
      typeof type !== "string" ? this.#corrupt("a device") : isSize(index) ? `${type}:${index}` : type,
    "torch.torch_version.TorchVersion": ([text]) => (typeof text === "string" ? text : this.#corrupt("a version")),
    "collections.OrderedDict": this.#dictionary,
    "collections.Counter": this.#dictionary,
    "collections.defaultdict": () => new Dictionary(),
    "argparse.Namespace": () =>
      new Stateful((state) => (state instanceof Dictionary ? state : this.#corrupt("a namespace")), new Dictionary()),
    "pathlib.PosixPath": this.#path,
    "pathlib.WindowsPath": this.#path,
    "builtins.set": this.#list,
    "builtins.frozenset": this.#list,
    "builtins.complex": ([real, imag]) => this.#dictionary([Object.entries({ real, imag })]),
    "builtins.bytes": this.#bytes,
    "builtins.bytearray": this.#bytes,
    "_codecs.encode": this.#bytes,
    ...numpyCallees((message) => this.refuse(message)),
  };

  #rebuildsTensor(callee: unknown): boolean {
    return ["v2", "v3"].some((version) => callee === this.#callees[`torch._utils._rebuild_tensor_${version}`]);
  }

  global(written: string): unknown {
    const name = currentName(written);
    if (Object.hasOwn(this.#callees, name)) return this.#callees[name];
    if (LABELS.some((label) => label.test(name))) return name;
    const remedy = name.startsWith("__torch__.")
      ? "The file is TorchScript; save its state_dict(), or export it as ONNX"
      : "Save only tensors and plain values, such as a model's state_dict()";
    const spelt = name === written ? quoted(name) : `${quoted(name)} (as ${quoted(written)})`;
    return (
      this.#types.get(name) ??
      this.refuse(`the pickle names ${spelt}, which margay does not load, since it runs no code from a file. ${remedy}`)
    );
  }

  persistent(id: unknown): TensorRecord {
    const [kind, type, key, , count, part] = Array.isArray(id) ? id : [];
    if (kind !== "storage" || !(type instanceof ElementType) || !isSize(count) || !isSize(count * type.width))
      this.#corrupt("a storage");
    if (typeof key !== "string" || key.length > MAX_NAME_BYTES) this.#corrupt("a storage");
    const storage = this.storages.get(key) ?? { key, type, bytes: count * type.width };
    this.storages.set(key, storage);
    // Before PyTorch 0.4, a storage could be a part of another.
    const [, offset, length] = part == null ? [key, 0, count] : Array.isArray(part) ? part : [];
    return this.#checked(storage, type, offset, [length], [1]);
  }

  #checked(storage: StorageRecord, type: unknown, offset: unknown, shape: unknown, strides: unknown): TensorRecord {
    if (
      !(type instanceof ElementType && isSize(offset) && areSizes(shape) && areSizes(strides)) ||
      shape.length !== strides.length
    )
      this.#corrupt("a tensor");
    const last = shape.reduce((sum, size, dim) => sum + (size - 1) * strides[dim], offset);
    const isEmpty = shape.includes(0);
    if (!isSize(product(shape.map((size) => size || 1)) * type.width)) this.refuse("the shape of a tensor overflows");
    // The quantised dtypes that pack several elements into a byte are never read, so they need no check.
    if (!isEmpty && (last + 1) * type.width > storage.bytes && !/^quint\dx/.test(type.name))
      this.refuse(`a tensor reaches past the ${storage.bytes} bytes of storage ${quoted(storage.key)}`);
    // The offset and the strides that reach no element may be anything.
    const steps = strides.map((stride, dim) => (isEmpty || (shape[dim] === 1 && stride > storage.bytes) ? 1 : stride));
    return new TensorRecord(storage, type, isEmpty ? 0 : offset, [...shape], steps);
  }

  #tensor([base, offset, shape, strides]: readonly unknown[], flags?: unknown, type?: unknown): TensorRecord {
    if (!(base instanceof TensorRecord && isSize(offset))) this.#corrupt("a tensor");
    const tensor = this.#checked(base.storage, type ?? base.type, base.offset + offset, shape, strides);
    const items = flags instanceof Dictionary ? flags.items.slice(0, 4) : [];
    const isSet = (flag: string): boolean => items.includes(flag) && items[items.indexOf(flag) + 1] === true;
    return Object.assign(tensor, { isConjugated: isSet("conj"), isNegated: isSet("neg") });
  }
}
