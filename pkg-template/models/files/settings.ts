import { FileError } from "../../index.js";
import { type Rule, rule, show } from "../options.js";

/** The fields of a JSON file or of GGUF metadata, each checked as it is read. */
export class Settings {
  constructor(
    readonly file: string,
    readonly values: Readonly<Record<string, unknown>> = {},
  ) {}

  optional<T>(key: string, [wanted, fits]: Rule<T>): T | undefined {
    const value = this.values[key] ?? undefined;
    if (value === undefined || fits(value)) return value;
    throw this.fault(`${key} must be ${wanted}, not ${show(value)}`);
  }

  required<T>(key: string, check: Rule<T>): T {
    const value = this.optional(key, check);
    if (value === undefined) throw this.fault(`${key} is missing`);
    return value;
  }

  /** A field that names one of the things that we can run. `what` is its name in an error. */
  choice<const T>(key: string, what: string, known: readonly T[], usual?: T): T {
    const value = usual === undefined ? this.required(key, ANYTHING) : (this.values[key] ?? usual);
    if (known.includes(value as T)) return value as T;
    throw this.fault(`unknown ${what} ${show(value)}; the known ones are ${known.join(", ")}`);
  }

  fault(cause: string): FileError {
    return new FileError(`${this.file}: ${cause}`);
  }
}

const ANYTHING = rule("anything", () => true);
