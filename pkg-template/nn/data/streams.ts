// Groups the items of an iterable, and works ahead of a loop.

/** @internal Arrays of `size` items. */
export function* chunks<T>(items: Iterable<T>, size: number, dropLast: boolean): Generator<T[]> {
  let chunk: T[] = [];
  for (const item of items) {
    if (chunk.push(item) < size) continue;
    yield chunk;
    chunk = [];
  }
  if (chunk.length > 0 && !dropLast) yield chunk;
}

/** @internal As `chunks`, for items that have to be awaited. */
export async function* asyncChunks<T>(items: AsyncIterable<T>, size: number, dropLast: boolean): AsyncGenerator<T[]> {
  let chunk: T[] = [];
  for await (const item of items) {
    if (chunk.push(item) < size) continue;
    yield chunk;
    chunk = [];
  }
  if (chunk.length > 0 && !dropLast) yield chunk;
}

/** @internal What `start` gives when there is no more work. */
export const END = Symbol("end");

/**
 * @internal The results of calls of `start`, in order, up to the first `END`. It makes `ahead()` calls more than the
 * loop has asked for. The error of such a call is thrown when the loop reaches it, and is dropped if it never does.
 */
export async function* prefetched<T>(start: () => Promise<T | typeof END>, ahead: () => number): AsyncGenerator<T> {
  const queue: Promise<T | typeof END>[] = [];
  for (;;) {
    while (queue.length <= ahead()) {
      const result = start();
      result.catch(() => {});
      queue.push(result);
    }
    const result = await queue.shift();
    if (result === END) return;
    yield result as T;
  }
}
