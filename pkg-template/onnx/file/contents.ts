// Random access to the bytes of a model's files.
import { type Bytes, FileError } from "../../index.js";
import { bufferOf, isBlob } from "../../realms.js";

export interface Contents {
  /** Names the file in errors. */
  readonly label: string;
  readonly size: number;
  /** Bytes that lie within the size. They may change at the next call. */
  read(offset: number, length: number): Promise<Uint8Array>;
  close(): Promise<void>;
}

/** A stretch of a file. A short one comes with its bytes, so that it need not be read again. */
export interface Range {
  readonly offset: number;
  readonly length: number;
  readonly bytes?: Uint8Array | undefined;
}

export const faultIn = ({ label }: { label: string }, cause: string): FileError => new FileError(`${label}: ${cause}`);

export function inMemory(data: Bytes | Blob, label: string): Contents {
  const close = async (): Promise<void> => {};
  if (isBlob(data)) {
    const read = (offset: number, length: number): Promise<Uint8Array> =>
      bufferOf(data.slice(offset, offset + length)).then(
        (buffer) => new Uint8Array(buffer),
        (cause) => Promise.reject(new FileError(`${label}: it cannot be read: ${cause}`, undefined, { cause })),
      );
    return { label, size: data.size, read, close };
  }
  const [buffer, start] = ArrayBuffer.isView(data) ? [data.buffer, data.byteOffset] : [data, 0];
  const size = data.byteLength;
  async function read(offset: number, length: number): Promise<Uint8Array> {
    if ((data as Bytes).byteLength < size) throw faultIn({ label }, "the buffer was detached");
    return new Uint8Array(buffer, start + offset, length);
  }
  return { label, size, read, close };
}
