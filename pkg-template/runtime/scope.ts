// Scopes free at once the tensors that were made inside them and that nobody outside can have seen.
// biome-ignore lint/suspicious/noImportCycles: a scope looks for tensors, and a new tensor joins a scope.
import { KEPT, Tensor } from "../tensor/tensor.js";

const made: Tensor[] = [];
let depth = 0;

/** Notes a new tensor in the innermost scope, if there is one. */
export function track(tensor: Tensor): Tensor {
  if (depth > 0) made.push(tensor);
  return tensor;
}

/** Takes a tensor out of every scope's reach: it is stored somewhere, or has been shown to a user. */
export function keep<T extends Tensor>(tensor: T): T {
  tensor._flags |= KEPT;
  return tensor;
}

/** Returns the mark that `closeScope` takes. */
export function openScope(): number {
  depth++;
  return made.length;
}

/** The tensors in the scope that a mark opened. */
export function madeSince(mark: number): Tensor[] {
  return made.slice(mark);
}

/** Every tensor that can be reached from a value through properties, maps and sets. */
export function tensorsIn(root: unknown): Set<Tensor> {
  const tensors = new Set<Tensor>();
  const seen = new Set<unknown>([root]);
  for (const value of seen) {
    if (value instanceof Tensor) {
      tensors.add(value);
    } else if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value)) {
      const children = value instanceof Map ? [...value].flat() : value instanceof Set ? value : Object.values(value);
      for (const child of children) if (typeof child === "object") seen.add(child);
    }
  }
  return tensors;
}

/** Disposes what the scope made, but for the tensors in `result`, which pass to the scope around it. */
export function closeScope(mark: number, result?: unknown): void {
  depth--;
  if (made.length === mark) return;
  const several = typeof result === "object" && !(result instanceof Tensor) ? tensorsIn(result) : undefined;
  let end = mark;
  for (let at = mark; at < made.length; at++) {
    const tensor = made[at];
    if ((tensor._flags & KEPT) !== 0) continue;
    if (tensor !== result && several?.has(tensor) !== true) tensor.dispose();
    else if (depth > 0) made[end++] = tensor;
  }
  while (made.length > end) made.pop();
}

/** Runs `body` in a scope. */
export function scoped<T>(body: () => T): T {
  const mark = openScope();
  let result: T | undefined;
  try {
    result = body();
    return result;
  } finally {
    closeScope(mark, result);
  }
}

/** Runs a user's callback outside every scope, as it may store what it makes. */
export function unscoped<T>(callback: () => T): T {
  const outer = depth;
  depth = 0;
  try {
    return callback();
  } finally {
    depth = outer;
  }
}
