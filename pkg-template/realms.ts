// Tests for the host's classes that also pass an object from another realm, which `instanceof` does not. Under jest,
// Node's own modules are another realm, and jsdom has classes of its own beside Node's.

/** The name by which a built-in object tells its class. */
export const classOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

export const isUrl = (value: unknown): value is URL => classOf(value) === "URL";
export const isBlob = (value: unknown): value is Blob => /^(Blob|File)$/.test(classOf(value));
export const isSignal = (value: unknown): value is AbortSignal => classOf(value) === "AbortSignal";
export const isError = (value: unknown): value is Error =>
  value instanceof Error || /^(Error|DOMException)$/.test(classOf(value));

/** A Blob's bytes. jsdom's Blob gives them only to a `FileReader`. */
export function bufferOf(blob: Blob): Promise<ArrayBuffer> {
  if (blob.arrayBuffer !== undefined) return blob.arrayBuffer();
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as ArrayBuffer);
    reader.onerror = () => reject(reader.error);
    reader.readAsArrayBuffer(blob);
  });
}
