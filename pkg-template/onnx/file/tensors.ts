// Reads the tensors that a model stores, each straight into its own storage.
import { BinaryReader } from "../../generated/protobuf.js";
import * as m from "../../index.js";
import { show } from "../../models/options.js";
import { MAX_REUSE } from "../limits.js";
import { isFloat, product } from "../values.js";
import { type Contents, faultIn, type Range } from "./contents.js";
import type { Folder } from "./folder.js";
import type { TensorProto } from "./messages.js";

/** ONNX's element types, by their numbers from 1. */
const TYPES = (
  "float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 complex128 bfloat16 " +
  "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2"
).split(" ");

/** The dtype of an element type. `refuse` is given the name of one that margay does not compute with. */
export function dtypeOf(type: number | undefined, refuse: (name: string) => m.DType): m.DType {
  const name = TYPES[(type ?? 0) - 1] ?? `number ${type ?? 0}`;
  return /^(string|complex|number)/.test(name) ? refuse(name) : (name as m.DType);
}

const bitsOf = (dtype: m.DType): number => (dtype === "bool" ? 8 : (isFloat(dtype) ? m.finfo : m.iinfo)(dtype).bits);

/** A tensor that has yet to be read. */
export interface StoredTensor {
  readonly dtype: m.DType;
  readonly shape: readonly number[];
  /** Reads it to the CPU. */
  read(): Promise<m.Tensor>;
}

/** The most bytes that are read at once. */
const PIECE = 2 ** 21;

/** Lends a contiguous tensor's bytes for the length of a call. */
export const withBytes = <T>(tensor: m.Tensor, use: (bytes: Uint8Array) => T): T =>
  tensor.borrow(({ buffer, byteOffset, byteLength }) => use(new Uint8Array(buffer, byteOffset, byteLength)));

export class TensorReader {
  /** For each external file, how many bytes tensors have taken from it. */
  private readonly taken = new Map<string, number>();

  constructor(
    private readonly folder: Folder,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Checks a tensor's type and size against what the file holds. Nothing is allocated until it is read. */
  describe(proto: TensorProto, name: string): StoredTensor {
    const refuse = (cause: string): never => {
      throw faultIn(this.folder.model, `the tensor ${show(name)} ${cause}`);
    };
    const dtype = dtypeOf(proto.type, (type) => refuse(`has the type ${type}, which is not supported`));
    const shape = proto.dims ?? [];
    if (shape.length > 64) refuse(`has ${shape.length} dims, and the limit is 64`);
    const described = `${dtype} [${shape.join(", ")}]`;
    if (shape.some((size) => size < 0)) refuse(`is ${described}, which has a negative size`);
    const bytes = Math.ceil((product(shape) * bitsOf(dtype)) / 8);
    if (product(shape.map((size) => size || 1)) >= 2 ** 31 || bytes >= 2 ** 31)
      refuse(`is ${described}, which is past the limit of 2³¹ − 1 elements and 2 GiB`);
    const requireLength = (length: number): void => {
      if (length !== bytes) refuse(`is ${described} and needs ${bytes} bytes, but the file has ${length}`);
    };
    const lengthOf = (ranges: readonly Range[]): number => ranges.reduce((total, { length }) => total + length, 0);
    const { raw = [], varints } = proto;
    // Kernels count on a bool being 0 or 1, so its bytes are cast.
    const stored = { dtype: dtype === "bool" ? "uint8" : dtype, shape } as const;
    let read = (): Promise<m.Tensor> => this.readRaw(this.folder.model, raw, stored);
    if (proto.location === 1) {
      const entries = new Map(proto.external?.map(({ key, value }) => [key, value]));
      const [location, offset] = [entries.get("location"), Number(entries.get("offset") ?? 0)];
      if (!location || !Number.isSafeInteger(offset) || offset < 0) refuse("has no valid location and offset");
      // Some writers give a length of 0 for one that follows from the shape.
      requireLength(Number(entries.get("length") ?? 0) || bytes);
      read = async () => {
        const range = { offset, length: bytes };
        return this.readRaw(await this.externalFile(location as string, range, name), [range], stored);
      };
    } else if (varints !== undefined && raw.length === 0) {
      const width = Math.ceil(bitsOf(dtype) / 8);
      if (lengthOf(varints) < bytes / width) requireLength(lengthOf(varints) * width);
      read = async () => {
        const decoded = new Uint8Array(bytes);
        requireLength(await this.decode(varints, decoded, width, refuse));
        return this.readRaw(this.folder.model, [{ offset: 0, length: bytes, bytes: decoded }], stored);
      };
    } else {
      requireLength(lengthOf(raw));
    }
    async function readBools(): Promise<m.Tensor> {
      const bytes = await read();
      const bools = bytes.bool();
      bytes.dispose();
      return bools;
    }
    return { dtype, shape, read: dtype === "bool" ? readBools : read };
  }

  private async externalFile(location: string, { offset, length }: Range, name: string): Promise<Contents> {
    const file = await this.folder.external(location);
    if (offset + length > file.size) {
      throw faultIn(file, `it is truncated: the tensor ${show(name)} runs to byte ${offset + length} of ${file.size}`);
    }
    const taken = (this.taken.get(file.label) ?? 0) + length;
    this.taken.set(file.label, taken);
    if (taken > MAX_REUSE * file.size)
      throw faultIn(file, `its tensors overlap, and take over ${MAX_REUSE} times its size`);
    return file;
  }

  /** Writes each varint as `width` little-endian bytes, and gives how many bytes they come to. */
  private async decode(ranges: Range[], into: Uint8Array, width: number, refuse: (cause: string) => never) {
    const word = new BigInt64Array(1);
    const bytesOfWord = new Uint8Array(word.buffer, 0, width);
    let end = 0;
    for (const { offset, length, bytes } of ranges) {
      const reader = new BinaryReader(bytes ?? (await this.folder.model.read(offset, length)));
      try {
        for (; reader.pos < length; end += width) {
          word[0] = BigInt(reader.int64());
          if (end < into.length) into.set(bytesOfWord, end);
        }
      } catch {
        refuse("has corrupt elements");
      }
    }
    return end;
  }

  private async readRaw(file: Contents, ranges: readonly Range[], like: Omit<StoredTensor, "read">): Promise<m.Tensor> {
    const { dtype, shape } = like;
    const whole = ranges.length === 1 ? ranges[0].bytes : undefined;
    if (whole !== undefined)
      return m.tidy(() => m.frombuffer(whole, dtype, product(shape), { device: "cpu" }).view(shape));
    const tensor = m.empty(shape, { dtype, device: "cpu" });
    try {
      let end = 0;
      for (const { offset, length, bytes } of ranges) {
        for (let done = 0; done < length; ) {
          this.signal?.throwIfAborted();
          const piece = bytes ?? (await file.read(offset + done, Math.min(PIECE, length - done)));
          withBytes(tensor, (target) => target.set(piece, end));
          end += piece.length;
          done += piece.length;
        }
      }
      return tensor;
    } catch (error) {
      tensor.dispose();
      throw error;
    }
  }
}
