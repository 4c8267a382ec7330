// Functions that take tensors and other values alike.
import { named, ValueError } from "../errors.js";
import { commonShape } from "../ops/dims.js";
import { Tensor } from "../tensor/tensor.js";
import type { Dims, TensorData } from "../types.js";
import { type Arguments, bind } from "./arguments.js";

/** Whether a value is a tensor. */
export function isTensor(value: unknown): value is Tensor {
  return value instanceof Tensor;
}

const PLACE = "dtype?:DType, device?:Device";

/** A tensor as it is, or in the graph as a copy if it needs another dtype or device. Other data goes to `tensor`. */
export function asTensor(data: TensorData, ...args: Arguments<typeof PLACE>): Tensor {
  const { dtype, device } = bind("asTensor", PLACE, args);
  return data instanceof Tensor ? data.to({ device, dtype }) : new Tensor(data, { dtype, device });
}

/** The shape that several broadcast to. */
export function broadcastShapes(...shapes: Dims[]): number[] {
  const lists = shapes.map((shape) => [bind("broadcastShapes", "shape:Dims", [shape]).shape].flat());
  return named("broadcastShapes", () => {
    if (lists.flat().some((size) => size < 0)) throw new ValueError("a shape has a negative size");
    return commonShape(lists);
  });
}
