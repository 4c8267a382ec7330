// NumPy's numbers and arrays in a pickle, such as a checkpoint's best score. They become what `tolist()` would give.
import { product } from "../../ops/dims.js";
import { quoted } from "../headers.js";
import { MAX_JSON_VALUES, MAX_NESTING } from "../limits.js";
import { type Callee, narrowed, Stateful } from "./pickle.js";

type Reader = (view: DataView, at: number, isLittleEndian: boolean) => unknown;

/** By NumPy's code for a dtype, which is its kind and the bytes of an element. */
const READERS = new Map<unknown, Reader>([
  ["b1", (view, at) => view.getUint8(at) !== 0],
  ["i1", (view, at) => view.getInt8(at)],
  ["u1", (view, at) => view.getUint8(at)],
  ["i2", (view, at, order) => view.getInt16(at, order)],
  ["u2", (view, at, order) => view.getUint16(at, order)],
  ["i4", (view, at, order) => view.getInt32(at, order)],
  ["u4", (view, at, order) => view.getUint32(at, order)],
  ["i8", (view, at, order) => narrowed(view.getBigInt64(at, order))],
  ["u8", (view, at, order) => narrowed(view.getBigUint64(at, order))],
  ["f4", (view, at, order) => view.getFloat32(at, order)],
  ["f8", (view, at, order) => view.getFloat64(at, order)],
]);

/** What `numpy.dtype` gives, once it has its state. */
export class NumpyType {
  constructor(
    readonly code: string,
    readonly read: Reader,
    readonly width: number,
    readonly isLittleEndian: boolean,
  ) {}
}

const isShape = (value: unknown): value is number[] =>
  Array.isArray(value) && value.length <= MAX_NESTING && value.every((size) => Number.isInteger(size) && size >= 0);

/** The functions with which NumPy rebuilds its values, for one pickle. */
export function numpyCallees(refuse: (message: string) => never): Record<string, Callee> {
  const corrupt: () => never = () => refuse("the pickle is corrupt: it has a NumPy value with the wrong arguments");
  let made = 0;

  function listOf(bytes: unknown, given: unknown, shape: unknown, isColumnMajor: boolean): unknown {
    const type = given instanceof Stateful && given.value;
    if (!(bytes instanceof Uint8Array && type instanceof NumpyType && isShape(shape))) corrupt();
    if (bytes.length !== product(shape) * type.width) corrupt();
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const strides = shape.map((_, dim) => product(isColumnMajor ? shape.slice(0, dim) : shape.slice(dim + 1)));
    const itemAt = (dim: number, offset: number): unknown => {
      if (dim === shape.length) return type.read(view, offset * type.width, type.isLittleEndian);
      // A pickle may use the same bytes for many arrays, and an empty array may have any number of rows.
      made += shape[dim];
      if (made > MAX_JSON_VALUES) refuse(`the pickle is past the limit of ${MAX_JSON_VALUES} values in NumPy arrays`);
      return Array.from({ length: shape[dim] }, (_, at) => itemAt(dim + 1, offset + at * strides[dim]));
    };
    return itemAt(0, 0);
  }

  const partsOf = (state: unknown): unknown[] => (Array.isArray(state) ? state : corrupt());
  return {
    "numpy.dtype": ([code]) => {
      if (typeof code !== "string") corrupt();
      const read =
        READERS.get(code) ?? refuse(`the pickle has a numpy.dtype ${quoted(code)}, which margay does not load`);
      return new Stateful((state) => new NumpyType(code, read, Number(code[1]), partsOf(state)[1] !== ">"));
    },
    "numpy._core.multiarray.scalar": ([type, bytes]) => listOf(bytes, type, [], false),
    "numpy._core.numeric._frombuffer": ([bytes, type, shape, order]) =>
      order === "C" || order === "F" ? listOf(bytes, type, shape, order === "F") : corrupt(),
    "numpy._core.multiarray._reconstruct": () =>
      new Stateful((state) => {
        const [, shape, type, isColumnMajor, bytes] = partsOf(state);
        return listOf(bytes, type, shape, isColumnMajor === true);
      }),
  };
}
