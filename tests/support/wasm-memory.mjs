// Changes the wasm memories that margay gets, in Node or in a page. Call these before margay is imported.

const PAGE = 65536;

/** Refuses a memory that may grow past `bytes`, as a phone does. */
export function limitMemory(bytes) {
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(descriptor) {
      if (descriptor.maximum * PAGE > bytes) throw new RangeError("could not allocate memory");
      super(descriptor);
    }
  };
}

/** Calls `listener` with the exports of each instance that is made from now on. */
export function watchInstances(listener) {
  WebAssembly.Instance = class extends WebAssembly.Instance {
    constructor(module, imports) {
      super(module, imports);
      listener(this.exports);
    }
  };
}

export const isCore = (exports) => "allocateBlock" in exports;
export const isLinalg = (exports) => "reserve" in exports;

/** Grows a memory to `bytes`. Its allocator never uses those pages, so nothing touches them. */
export const growTo = (memory, bytes) => memory.grow(Math.floor((bytes - memory.buffer.byteLength) / PAGE));

/** Imports margay so that its tensors, and what its linalg module works on, lie at `address` and above. */
export async function importAbove(address) {
  let core;
  WebAssembly.Memory = class extends WebAssembly.Memory {
    constructor(descriptor) {
      super({ ...descriptor, initial: address / PAGE });
    }
  };
  watchInstances((exports) => {
    if (isCore(exports)) core = exports;
    if (isLinalg(exports)) growTo(exports.memory, address);
  });
  const m = await import("margay");
  // The allocator starts with some room of its own below that.
  for (let bytes = 2 ** 22; bytes >= 16; bytes /= 4) {
    let block;
    do block = core.allocateBlock(bytes);
    while (block >>> 0 < address);
    core.freeBlock(block, bytes);
  }
  return m;
}
