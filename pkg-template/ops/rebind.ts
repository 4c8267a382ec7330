// Pointing a tensor at another's storage, or at another view of its own.

import { dropGrad } from "../autograd/grad-field.js";
import { baseOf, gradFnOf, requiresGrad } from "../autograd/graph.js";
import { mode, withRecording } from "../autograd/mode.js";
import { AutogradError, DTypeError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { undoLog } from "../runtime/deferral.js";
import { track } from "../runtime/scope.js";
import { checkedLayout, uninitialised } from "../tensor/input.js";
import { sameShape } from "../tensor/layout.js";
import { handle, storageOf, Tensor } from "../tensor/tensor.js";
import { UntypedStorage } from "../tensor/untyped-storage.js";
import type { Device, Dims, Int, Ints, Sizes } from "../types.js";
import { to } from "./convert.js";
import { zeros } from "./create.js";
import { cat } from "./join.js";
import { storageOffset } from "./read.js";
import { asStrided, squeeze, t, transpose, unsqueeze } from "./views.js";

/** Gives `target` the storage, layout and offset of `source`. Its place in the graph stays, but it is no longer a view. */
export function rebind(target: Tensor, source: Tensor): Tensor {
  const [old, storage] = [storageOf(target), storageOf(source)];
  const log = undoLog();
  if (log !== undefined && !log.isPending(old)) {
    const before = handle(old, target._layout, target._offset);
    const release = (): void => before.dispose();
    const restore = (): void => {
      if (target._storage !== null) rebind(target, before);
      release();
    };
    log.onFailure(restore, release);
  }
  // A view's history is brought up to date while it can still be traced to its base.
  gradFnOf(target);
  target._base = target._baseNode = null;
  storage.holders++;
  old.release();
  target._storage = storage;
  target._layout = source._layout;
  target._offset = source._offset;
  const extras = target._extras;
  if (extras !== null) extras.value = undefined;
  if (extras?.label !== undefined) extras.label.layout = source._layout;
  return target;
}

/**
 * Points this tensor at the elements of another of its shape, and takes that one's dtype. Nothing is copied or
 * recorded: `requiresGrad`, `grad` and the graph stay, and views that were taken earlier keep the old numbers.
 *
 * @op method
 */
export function replace(input: Tensor, other: Tensor): Tensor {
  if (!sameShape(input.shape, other.shape))
    throw new ShapeError(`cannot replace a tensor of shape ${showShape(input.shape)} by ${showShape(other.shape)}`);
  if (requiresGrad(input) && (!other._layout.info.isInexact || other._layout.info.blockSize > 1))
    throw new DTypeError(`a tensor that requires a gradient cannot become ${other.dtype}`);
  return rebind(input, other);
}

/**
 * The storage that this tensor shares with its views.
 *
 * @op method
 */
export function untypedStorage(input: Tensor): UntypedStorage {
  return UntypedStorage.of(input);
}

/** A view of `source`, outside the graph, in the dtype of `input`: a storage is seen as a vector. */
function sourceView({ _layout: { info } }: Tensor, source: unknown): Tensor {
  if (source instanceof Tensor) {
    if (source.dtype !== info.name) throw new DTypeError(`cannot bind ${info.name} to a tensor of ${source.dtype}`);
    return track(handle(storageOf(source), source._layout, source._offset));
  }
  if (!(source instanceof UntypedStorage))
    throw new ValueError(`source must be a tensor or a storage, not ${showValue(source)}`);
  if (source._bits !== (info.part ?? info).bits || source._storage.length % info.blockSize !== 0)
    throw new DTypeError(`cannot bind ${info.name} to a storage of ${source._bits}-bit elements`);
  return track(
    handle(source._storage, checkedLayout(info, [source._storage.length >>> (info.part === null ? 0 : 1)]), 0),
  );
}

/**
 * Binds this tensor to the storage and layout of `source`, so that each sees the other's writes. With `size`, to that
 * layout over the storage instead; without `source`, to no elements.
 *
 * @op method
 */
export function set_(
  input: Tensor,
  source?: Tensor | UntypedStorage,
  storageOffset?: Int,
  size?: Ints,
  stride?: Ints,
): Tensor {
  if (requiresGrad(input) && (mode.recording || gradFnOf(input) !== undefined))
    throw new AutogradError("cannot rebind a tensor that requires a gradient, but for a leaf inside noGrad(() => ...)");
  if (size === undefined && (storageOffset ?? stride) !== undefined)
    throw new ValueError("storageOffset and stride need a size");
  let view = source === undefined ? uninitialised([0], input.dtype) : sourceView(input, source);
  if (size !== undefined)
    view = asStrided(view, size, stride ?? checkedLayout(input._layout.info, size).strides, storageOffset);
  if (!sameShape(input.shape, view.shape)) dropGrad(input);
  return rebind(input, view);
}

/** Makes a tensor into a view of itself, with that view's place in the graph. */
function become(input: Tensor, makeView: () => Tensor): Tensor {
  const hasHistory = gradFnOf(input) !== undefined;
  if (mode.recording && requiresGrad(input) && !hasHistory)
    throw new AutogradError("cannot change a leaf that requires a gradient in place; do it inside noGrad(() => ...)");
  const [base, view] = [baseOf(input), withRecording(hasHistory, makeView)];
  if (!sameShape(input.shape, view.shape)) dropGrad(input);
  rebind(input, view);
  if (hasHistory) [input._node, input._resultIndex] = [view._node, view._resultIndex];
  if (base !== null) [input._base, input._baseNode] = [base, base._node];
  return input;
}

/**
 * `squeeze` in place.
 *
 * @op method
 */
export function squeeze_(input: Tensor, dim?: Dims): Tensor {
  return become(input, () => squeeze(input, dim));
}

/**
 * `unsqueeze` in place.
 *
 * @op method
 */
export function unsqueeze_(input: Tensor, dim: Int): Tensor {
  return become(input, () => unsqueeze(input, dim));
}

/**
 * `transpose` in place.
 *
 * @op method
 */
export function transpose_(input: Tensor, dim0: Int, dim1: Int): Tensor {
  return become(input, () => transpose(input, dim0, dim1));
}

/**
 * `t` in place.
 *
 * @op method
 */
export function t_(input: Tensor): Tensor {
  return become(input, () => t(input));
}

/**
 * Moves this tensor to a device, in place.
 *
 * @op method
 */
export function to_(input: Tensor, device: Device): Tensor {
  const moved = to(input, device);
  return moved === input ? input : rebind(input, moved);
}

/**
 * Gives this tensor another shape over its storage, in row-major order. If the storage is too small, the tensor moves to
 * a larger copy of it, which ends in zeros, and its earlier views keep the old one.
 *
 * @op method
 */
export function resize_(input: Tensor, size: Sizes): Tensor {
  if (sameShape(input.shape, size)) return input;
  if (requiresGrad(input)) throw new AutogradError("cannot resize a tensor that requires a gradient");
  const { numel, strides } = checkedLayout(input._layout.info, size);
  const whole = sourceView(input, UntypedStorage.of(input));
  let elements = P.slice(whole, 0, storageOffset(input), undefined, 1);
  if (elements.numel < numel) elements = cat([elements, zeros([numel - elements.numel], input.dtype)]);
  dropGrad(input);
  return rebind(input, asStrided(elements, size, strides));
}

/**
 * `resize_` to another tensor's shape.
 *
 * @op method
 */
export function resizeAs_(input: Tensor, other: Tensor): Tensor {
  return resize_(input, other.shape);
}
