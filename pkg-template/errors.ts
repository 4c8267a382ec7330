/** The base of every error that margay throws. Its message starts with the name of the op that refused. */
export class MargayError extends Error {
  override name = "MargayError";
  /** The public function that was called. */
  op: string | undefined;

  constructor(message: string, op?: string, options?: { cause?: unknown }) {
    super(op === undefined ? message : `${op}: ${message}`, options);
    this.op = op;
  }
}

/** Shapes that do not fit each other or the op. */
export class ShapeError extends MargayError {
  override name = "ShapeError";
}

/** A dtype that does not exist, or that the op does not take. */
export class DTypeError extends MargayError {
  override name = "DTypeError";
}

/** A dim or an index out of range. */
export class IndexError extends MargayError {
  override name = "IndexError";
}

/** Any other argument that the op does not take. */
export class ValueError extends MargayError {
  override name = "ValueError";
}

/** An allocation that cannot fit. Existing tensors are unharmed. */
export class OutOfMemoryError extends MargayError {
  override name = "OutOfMemoryError";
}

/** A gradient that cannot be computed, or an in-place change that would make one wrong. */
export class AutogradError extends MargayError {
  override name = "AutogradError";
}

/** The use of a tensor after `dispose`, `using` or `tidy` released it. */
export class DisposedError extends MargayError {
  override name = "DisposedError";
}

/** A file or a download that cannot be read or written, or that does not hold what it should. */
export class FileError extends MargayError {
  override name = "FileError";
}

/** A device that is missing or lost, that dropped some work, or that is not the one a tensor is on. */
export class DeviceError extends MargayError {
  override name = "DeviceError";
}

const FROM_RUST: Record<string, typeof MargayError> = {
  ShapeError,
  DTypeError,
  IndexError,
  ValueError,
  OutOfMemoryError,
};

/** @internal An error from the Rust core, which marks its kind by name, as an instance of that class. */
export function typedError(error: unknown): unknown {
  if (!(error instanceof Error) || error instanceof MargayError) return error;
  const Class = FROM_RUST[error.name];
  return Class === undefined ? error : new Class(error.message);
}

/** @internal Changes an error's message, also where its stack repeats it. */
export function reword(error: Error, message: string): void {
  const { message: old, stack } = error;
  error.message = message;
  if (stack !== undefined) error.stack = stack.replace(old, () => message);
}

/** @internal Puts an op's name, and its operands' labels, on one of our errors that has none yet. Returns the error. */
export function blame(error: unknown, op: string, labels: readonly string[] = []): unknown {
  if (error instanceof MargayError && error.op === undefined) {
    error.op = op;
    const operands = labels.length > 0 ? ` (operands: ${labels.map(showValue).join(", ")})` : "";
    reword(error, `${op}: ${error.message}${operands}`);
  }
  return error;
}

/** @internal Runs `body`, and puts an op's name on its errors. */
export function named<T>(op: string, body: () => T): T {
  try {
    return body();
  } catch (error) {
    throw blame(error, op);
  }
}

/** @internal A shape or a list of dims, as error messages show it. */
export function showShape(shape: readonly number[]): string {
  return `[${shape.slice(0, 64).join(", ")}${shape.length > 64 ? ", …" : ""}]`;
}

/** @internal Marks the classes of this copy of margay. Each installed copy has a symbol of its own. */
export const OURS = Symbol("margay");

/** @internal Whether an object is a tensor or a module of a second installed copy of margay, which has another memory. */
export function isFromAnotherCopy(value: object): boolean {
  const isTensor = Object.hasOwn(value, "_storage") && Object.hasOwn(value, "_baseNode");
  return (isTensor || ("registerForwardPreHook" in value && "requiresGrad_" in value)) && !(OURS in value);
}

/** @internal A short description of a value that an error message is about. */
export function showValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (Array.isArray(value)) {
    return value.length <= 8 && value.every((item) => typeof item === "number") ? showShape(value) : "an array";
  }
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value).slice(0, 40);
  if (isFromAnotherCopy(value)) return "an object from a second copy of margay; install one copy, as `npm dedupe` does";
  const name: unknown = value.constructor?.name;
  return `an object (${typeof name === "string" ? name.slice(0, 40) : "no class"})`;
}
