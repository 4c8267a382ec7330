// The one place where `margay/onnx` looks inside a tensor, as no public member tells these things.
import type { Tensor } from "../index.js";

/** Parts of which one changes whenever the tensor is written, moved or replaced. */
export const stampOf = ({ _storage: storage, _layout: layout, _offset: offset }: Tensor): unknown[] => [
  storage,
  storage?.version,
  layout,
  offset,
];

/** Whether a user has had an array over its bytes, through which a write leaves the stamp as it is. */
export const mayChangeUnseen = ({ _storage: storage }: Tensor): boolean => storage?.mayChangeUncounted() ?? true;

/** Whether another tensor has the same storage. */
export const isShared = ({ _storage: storage }: Tensor): boolean => (storage?.holders ?? 0) > 1;
