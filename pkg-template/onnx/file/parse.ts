// Reads a model's messages through a window that moves along the file, and steps over the elements of its tensors.
// The library decodes the wire format. Its generated decoders are not used, as they need the whole file in memory.
import { BinaryReader, WireType } from "../../generated/protobuf.js";
import { FileError } from "../../index.js";
import { messageOf } from "../../models/options.js";
import { MAX_FIELDS, MAX_MESSAGE_DEPTH, MAX_MESSAGES, MAX_TEXT_BYTES } from "../limits.js";
import { type Contents, faultIn, type Range } from "./contents.js";
import { type Encoding, type ModelProto, SCHEMAS, type Schema } from "./messages.js";

const WINDOW_BYTES = 2 ** 16;
/** The window always holds this much more, which is enough for a field's tag, its length and a string. */
const AHEAD_BYTES = MAX_TEXT_BYTES + 32;
/** A range of up to this length is copied out of the window. */
const SHORT_BYTES = 1024;

/** Work that pauses whenever the window has to move to the current position. */
type Parsing<T> = Generator<undefined, T, undefined>;

class Parser {
  private window: Uint8Array = new Uint8Array();
  private reader = new BinaryReader(this.window);
  /** Where the window starts in the file. */
  private start = 0;
  private messages = 0;
  private fields = 0;

  constructor(private readonly file: Contents) {}

  get position(): number {
    return this.start + this.reader.pos;
  }

  private get isShort(): boolean {
    return this.window.length - this.reader.pos < AHEAD_BYTES && this.start + this.window.length < this.file.size;
  }

  async move(): Promise<void> {
    const start = this.position;
    const bytes = await this.file.read(start, Math.min(WINDOW_BYTES, this.file.size - start));
    // A copy, since `TextDecoder` refuses a view of shared memory.
    this.window = new Uint8Array(bytes);
    [this.reader, this.start] = [new BinaryReader(this.window), start];
  }

  private count(): void {
    if (++this.fields > MAX_FIELDS) throw faultIn(this.file, `it has more fields than the limit of ${MAX_FIELDS}`);
  }

  private requireWithin(end: number, limit: number): number {
    if (end > this.file.size) throw new Error(`it ends at byte ${this.file.size}, inside a field that runs to ${end}`);
    if (end > limit) throw new Error("a field runs past the end of its message");
    return end;
  }

  private scalar(type: Encoding, wire: WireType): number | bigint {
    if (type === "float" && wire === WireType.Bit32) return this.reader.float();
    if (type === "bigint" && wire === WireType.Varint) return BigInt(this.reader.int64());
    if (type === "number" && wire === WireType.Varint) return Number(this.reader.int64());
    throw new Error("a field has the wrong encoding");
  }

  /** Notes the bytes from `offset` to the current position. */
  private rangeFrom(offset: number): Range {
    const [length, { pos }] = [this.position - offset, this.reader];
    return { offset, length, bytes: length <= SHORT_BYTES ? this.window.slice(pos - length, pos) : undefined };
  }

  *message(schema: Schema, end: number, depth: number): Parsing<object> {
    if (depth > MAX_MESSAGE_DEPTH) throw faultIn(this.file, `its messages nest past the limit of ${MAX_MESSAGE_DEPTH}`);
    if (++this.messages > MAX_MESSAGES)
      throw faultIn(this.file, `it has more messages than the limit of ${MAX_MESSAGES}`);
    const result: Record<string, unknown> = {};
    const store = (name: string, value: unknown, repeats: boolean): void => {
      if (!repeats) result[name] = value;
      else if (result[name] === undefined) result[name] = [value];
      else (result[name] as unknown[]).push(value);
    };
    while (this.position < end) {
      if (this.isShort) yield;
      this.count();
      const [number, wire] = this.reader.tag();
      const [name, type, repeats = false] = schema[number] ?? [];
      if (wire === WireType.StartGroup) throw new Error("it has a group, which ONNX does not use");
      if (wire !== WireType.LengthDelimited) {
        const offset = this.position;
        if (name === undefined || type === "range") this.reader.skip(wire);
        if (name !== undefined)
          store(name, type === "range" ? this.rangeFrom(offset) : this.scalar(type as Encoding, wire), repeats);
        this.requireWithin(this.position, end);
        continue;
      }
      const length = Number(this.reader.uint64());
      const stop = this.requireWithin(this.position + length, end);
      if (name === undefined || type === "range") {
        this.reader.pos += length;
        if (name !== undefined) store(name, this.rangeFrom(stop - length), repeats);
      } else if (type === "text") {
        if (length > MAX_TEXT_BYTES)
          throw faultIn(this.file, `it has a string past the limit of ${MAX_TEXT_BYTES} bytes`);
        store(name, DECODER.decode(this.window.subarray(this.reader.pos, this.reader.pos + length)), repeats);
        this.reader.pos += length;
      } else if (type in SCHEMAS) {
        store(name, yield* this.message(SCHEMAS[type], stop, depth + 1), repeats);
      } else {
        // A packed list of numbers.
        while (this.position < stop) {
          if (this.isShort) yield;
          this.count();
          store(name, this.scalar(type as Encoding, type === "float" ? WireType.Bit32 : WireType.Varint), repeats);
        }
        this.requireWithin(this.position, stop);
      }
    }
    return result;
  }
}

const DECODER = /* @__PURE__ */ new TextDecoder();

/** What people find in place of a model, by its first bytes. */
const IMPOSTORS: readonly [RegExp, string][] = [
  [/^$/, "it is empty"],
  [/^version https:..git-lfs/, "it is a Git LFS pointer in place of the file; run `git lfs pull`"],
  [/^\s*<[!a-z]/i, "it is an HTML page in place of the file"],
  [/^PK/, "it is a zip archive, such as torch.save writes, and not ONNX; m.load reads those"],
  [/^.{4}ORTM/s, "it is in ONNX Runtime's own .ort format; load the .onnx file that it was made from"],
];

export async function parseModel(file: Contents): Promise<ModelProto> {
  const parser = new Parser(file);
  let cause: string;
  try {
    const parsing = parser.message(SCHEMAS.Model, file.size, 0);
    let step = parsing.next();
    for (; !step.done; step = parsing.next()) await parser.move();
    const model: ModelProto = step.value;
    if (model.graph !== undefined && model.opsets !== undefined) return model;
    cause = `it has no ${model.graph === undefined ? "graph" : "list of opsets"}`;
  } catch (error) {
    if (error instanceof FileError || "syscall" in (error as object)) throw error;
    cause = messageOf(error);
  }
  const head = String.fromCharCode(...(await file.read(0, Math.min(file.size, 64))));
  const impostor = IMPOSTORS.find(([start]) => start.test(head));
  throw faultIn(file, impostor?.[1] ?? `it is truncated, corrupt or not ONNX: ${cause}`);
}
