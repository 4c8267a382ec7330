// Reads Python's pickle format, protocols 2 to 5. A pickle is a program for a stack machine, whose instructions build
// values and call functions by name. This machine calls nothing itself: its caller says what each name stands for.
//
// The libraries do not fit. serde-pickle lacks the persistent ids by which PyTorch refers to storage, and a reader of
// strangers' files needs limits on its work.
import { MAX_DIGITS, MAX_JSON_VALUES } from "../limits.js";

/** A dictionary, as its keys and values in turn. Lists, tuples and sets are arrays, and bytes are a `Uint8Array`. */
export class Dictionary {
  readonly items: unknown[] = [];
}

/** An object that is made empty, and takes its value from the state that the pickle gives it afterwards. */
export class Stateful {
  constructor(
    readonly valueFrom: (state: unknown) => unknown,
    public value: unknown = null,
  ) {}
}

/** A function that a pickle may call. */
export type Callee = (args: readonly unknown[]) => unknown;

/** An integer is a BigInt only past 2⁵³. */
export const narrowed = (int: bigint): number | bigint => (Number.isSafeInteger(Number(int)) ? Number(int) : int);

/** What the names in a pickle stand for. */
export interface Meanings {
  /** The value of a dotted name. The pickle may call one that is a `Callee`. */
  global(name: string): unknown;
  /** The value of a persistent id, which refers to something outside the pickle. */
  persistent(id: unknown): unknown;
  refuse(message: string): never;
}

/** Thrown where the bytes end before the pickle does. */
export const CUT_SHORT = Symbol("cut short");

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export class Unpickler {
  /** Where the next pickle starts. */
  at = 0;
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  readonly #meanings: Meanings;
  #stack: unknown[] = [];
  /** The stacks that marks have set aside. */
  #outer: unknown[][] = [];
  readonly #memo = new Map<number, unknown>();
  #work = 0;

  constructor(bytes: Uint8Array, meanings: Meanings) {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#meanings = meanings;
  }

  /** The value of the next pickle. */
  next(): unknown {
    [this.#stack, this.#outer] = [[], []];
    this.#memo.clear();
    for (;;) {
      const code = this.#unsigned(1);
      if (code === 0x2e) return this.#pop();
      this.#charge(1);
      this.#run(code);
    }
  }

  #charge(work: number): void {
    this.#work += work;
    if (this.#work > MAX_JSON_VALUES)
      this.#meanings.refuse(`the pickle is past the limit of ${MAX_JSON_VALUES} instructions`);
  }

  #corrupt(cause: string): never {
    return this.#meanings.refuse(`the pickle is corrupt near byte ${this.at}: ${cause}`);
  }

  /** Passes over some bytes, and gives where they start. */
  #skip(length: number): number {
    if (length > this.#bytes.length - this.at) throw CUT_SHORT;
    this.at += length;
    return this.at - length;
  }

  #unsigned(width: number): number {
    const start = this.#skip(width);
    let value = 0;
    for (let at = this.at - 1; at >= start; at--) value = value * 256 + this.#bytes[at];
    return value;
  }

  /** The bytes that follow their count, which has `width` bytes. */
  #counted(width: number): Uint8Array {
    return this.#bytes.subarray(this.#skip(this.#unsigned(width)), this.at);
  }

  #line(): string {
    const end = this.#bytes.indexOf(0x0a, this.at);
    if (end < 0) throw CUT_SHORT;
    return decoder.decode(this.#bytes.subarray(this.#skip(end + 1 - this.at), end));
  }

  /** A two's complement integer of any length. */
  #integer(bytes: Uint8Array): number | bigint {
    if (bytes.length * Math.log10(256) > MAX_DIGITS)
      this.#meanings.refuse(`the pickle has an integer past the limit of ${MAX_DIGITS} digits`);
    this.#charge(bytes.length >>> 3);
    const unsigned = bytes.reduceRight((high, byte) => (high << 8n) | BigInt(byte), 0n);
    return narrowed(BigInt.asIntN(8 * bytes.length, unsigned));
  }

  #top(): unknown {
    return this.#stack.length > 0 ? this.#stack.at(-1) : this.#corrupt("its stack is empty");
  }

  #pop(): unknown {
    this.#top();
    return this.#stack.pop();
  }

  #popSeveral(count: number): unknown[] {
    return Array.from({ length: count }, () => this.#pop()).reverse();
  }

  #mark(): void {
    this.#outer.push(this.#stack);
    this.#stack = [];
  }

  #popToMark(): unknown[] {
    const items = this.#stack;
    this.#stack = this.#outer.pop() ?? this.#corrupt("a mark is missing");
    return items;
  }

  #append(items: readonly unknown[]): void {
    const list = this.#top();
    if (!Array.isArray(list)) this.#corrupt("it appends to what is not a list");
    for (const item of items) list.push(item);
  }

  #setItems(items: readonly unknown[]): void {
    const dictionary = this.#top();
    if (!(dictionary instanceof Dictionary) || items.length % 2 === 1) this.#corrupt("it sets an item wrongly");
    for (const item of items) dictionary.items.push(item);
  }

  #recall(index: number): unknown {
    return this.#memo.has(index) ? this.#memo.get(index) : this.#corrupt("it recalls a value that it has not made");
  }

  #global([module, name]: readonly unknown[]): unknown {
    if (typeof module !== "string" || typeof name !== "string") this.#corrupt("a name is not text");
    return this.#meanings.global(`${module.slice(0, 200)}.${name.slice(0, 200)}`);
  }

  #call([callee, args]: readonly unknown[]): unknown {
    if (typeof callee !== "function" || !Array.isArray(args)) this.#corrupt("it calls what is not a function");
    // A function may copy its first argument, and the pickle may recall one large argument for many calls.
    const [first] = args;
    if (Array.isArray(first)) this.#charge(first.length);
    else if (typeof first === "string") this.#charge(first.length >>> 5);
    return callee(args);
  }

  /** The attributes of any other object, such as the `_metadata` of a state dict, are no part of its value. */
  #build(state: unknown): void {
    const target = this.#top();
    if (target instanceof Stateful) target.value = target.valueFrom(state);
  }

  /** Runs one instruction. The comments give the names that Python's `pickletools` has for them. */
  // biome-ignore format: a table
  #run(code: number): unknown {
    const push = (value: unknown): number => this.#stack.push(value);
    switch (code) {
      case 0x80: return this.#unsigned(1) <= 5 || this.#corrupt("its protocol is unknown"); // PROTO
      case 0x95: return this.#skip(8); // FRAME
      case 0x28: return this.#mark(); // MARK
      case 0x30: return this.#stack.length > 0 ? this.#pop() : this.#popToMark(); // POP
      case 0x31: return this.#popToMark(); // POP_MARK

      case 0x4e: return push(null); // NONE
      case 0x88: case 0x89: return push(code === 0x88); // NEWTRUE, NEWFALSE
      case 0x4b: return push(this.#unsigned(1)); // BININT1
      case 0x4d: return push(this.#unsigned(2)); // BININT2
      case 0x4a: return push(this.#unsigned(4) | 0); // BININT
      case 0x8a: return push(this.#integer(this.#counted(1))); // LONG1
      case 0x8b: return push(this.#integer(this.#counted(4))); // LONG4
      case 0x49: return push(Number(/^-?\d{1,19}$/.exec(this.#line()) ?? this.#corrupt("a number is not one"))); // INT
      case 0x47: return push(this.#view.getFloat64(this.#skip(8))); // BINFLOAT
      case 0x8c: case 0x55: return push(decoder.decode(this.#counted(1))); // SHORT_BINUNICODE, SHORT_BINSTRING
      case 0x58: case 0x54: return push(decoder.decode(this.#counted(4))); // BINUNICODE, BINSTRING
      case 0x43: return push(this.#counted(1).slice()); // SHORT_BINBYTES
      case 0x42: return push(this.#counted(4).slice()); // BINBYTES
      case 0x96: return push(this.#counted(8).slice()); // BYTEARRAY8

      case 0x29: case 0x5d: case 0x8f: return push([]); // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
      case 0x85: case 0x86: case 0x87: return push(this.#popSeveral(code - 0x84)); // TUPLE1 to TUPLE3
      case 0x74: case 0x91: return push(this.#popToMark()); // TUPLE, FROZENSET
      case 0x61: return this.#append(this.#popSeveral(1)); // APPEND
      case 0x65: case 0x90: return this.#append(this.#popToMark()); // APPENDS, ADDITEMS
      case 0x7d: return push(new Dictionary()); // EMPTY_DICT
      case 0x73: return this.#setItems(this.#popSeveral(2)); // SETITEM
      case 0x75: return this.#setItems(this.#popToMark()); // SETITEMS

      case 0x71: return this.#memo.set(this.#unsigned(1), this.#top()); // BINPUT
      case 0x72: return this.#memo.set(this.#unsigned(4), this.#top()); // LONG_BINPUT
      case 0x94: return this.#memo.set(this.#memo.size, this.#top()); // MEMOIZE
      case 0x68: return push(this.#recall(this.#unsigned(1))); // BINGET
      case 0x6a: return push(this.#recall(this.#unsigned(4))); // LONG_BINGET

      case 0x63: case 0x69: { // GLOBAL, and INST, which is refused once its name has been
        const value = this.#global([this.#line(), this.#line()]);
        return code === 0x63 ? push(value) : this.#corrupt("it makes an instance of an old-style class");
      }
      case 0x93: return push(this.#global(this.#popSeveral(2))); // STACK_GLOBAL
      case 0x52: case 0x81: return push(this.#call(this.#popSeveral(2))); // REDUCE, NEWOBJ
      case 0x51: return push(this.#meanings.persistent(this.#pop())); // BINPERSID
      case 0x62: return this.#build(this.#pop()); // BUILD
      default: return this.#corrupt(`0x${code.toString(16)} is not an instruction that torch.save writes`);
    }
  }
}
