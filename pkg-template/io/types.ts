// The public types of files.
import type { Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";

export type FileFormat = "safetensors" | "gguf" | "npy" | "npz" | "pytorch";

/** A value of a file's metadata. An integer past 2⁵³ is a BigInt. */
export type MetadataValue =
  string | number | bigint | boolean | null | MetadataValue[] | { [key: string]: MetadataValue };

/** A tensor as a file lists it. */
export interface StoredTensor {
  /** margay's name for it, or the file's where margay has none. */
  dtype: string;
  shape: number[];
  /** What its elements take, once decompressed. */
  bytes: number;
}

/** All that a file holds, but for the elements. */
export interface FileHeader {
  format: FileFormat;
  metadata: Record<string, MetadataValue>;
  tensors: Record<string, StoredTensor>;
}

export interface LoadOptions {
  device?: Device | undefined;
  /** Sees a file's header, or each shard's, before its first tensor is read. Throw to stop. */
  onHeader?: ((header: FileHeader) => void) | undefined;
  /** Whether to load a tensor. Those that it refuses are not read. */
  filter?: ((name: string, stored: StoredTensor) => boolean) | undefined;
  /** Gives what to keep in place of a tensor that has just arrived on the CPU. It runs as in `tidy`. */
  transform?: ((tensor: Tensor, name: string) => Tensor) | undefined;
  /** The most bytes of tensors to load: 4 GiB for `.npz` and other compressed archives, and otherwise no limit. */
  maxBytes?: number | undefined;
}

/** In bytes of the file, or of all its shards. */
export interface LoadProgress {
  loaded: number;
  /** `undefined` while it is not known. In the last report it equals `loaded`. */
  total: number | undefined;
}

export interface LoadFromOptions extends LoadOptions {
  onProgress?: ((progress: LoadProgress) => void) | undefined;
  /** Stops the load, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Takes the place of the global `fetch`, to add headers or a cache. */
  fetch?: ((url: string, init: { signal: AbortSignal | null }) => Promise<Response>) | undefined;
}

export interface SaveOptions {
  /** By default the path's ending decides: `.npy`, `.npz`, or else safetensors. Another format's, such as `.pt`, is refused. */
  format?: Exclude<FileFormat, "gguf" | "pytorch"> | undefined;
  /** For safetensors. */
  metadata?: Readonly<Record<string, string>> | undefined;
  /** For `.npz`: whether to deflate the arrays. A page cannot. */
  compress?: boolean | undefined;
  /** For a path that ends in `.index.json`: the most bytes of tensors in a shard, 5 GB. A larger tensor gets its own. */
  maxShardBytes?: number | undefined;
}
