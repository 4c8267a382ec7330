// What the main entry exports for graphs. `lazy.ts` declares ops, which are published like any other.
export type { Graph, Instruction } from "./graph.js";
export { graphOf, traceGraph } from "./inspect.js";
export { type JitOptions, type Jitted, jit } from "./jit.js";
