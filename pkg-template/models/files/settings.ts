// Reading a model's configuration, so that each setting is followed or refused by name.
import { FileError } from "../../index.js";
import { RECORD, type Rule, rule, show } from "../options.js";

/**
 * The fields of a JSON file or of GGUF metadata, each checked as it is read. It remembers which keys were asked for,
 * so that `refuseUnknown` can notice the others. A `null` counts as a missing field.
 */
export class Settings {
  readonly #known = new Set<string>();

  constructor(
    /** The file's name, for messages. */
    readonly file: string,
    readonly values: Readonly<Record<string, unknown>> = {},
    /** What comes before each key in the file, for messages. */
    private readonly path = "",
  ) {}

  optional<T>(key: string, [wanted, fits]: Rule<T>): T | undefined {
    this.#known.add(key);
    const value = this.values[key] ?? undefined;
    if (value === undefined || fits(value)) return value;
    throw this.fault(`${this.path}${key} must be ${wanted}, not ${show(value)}`);
  }

  required<T>(key: string, check: Rule<T>): T {
    const value = this.optional(key, check);
    if (value === undefined) throw this.fault(`${this.path}${key} is missing`);
    return value;
  }

  /** A field that names one of the things that we can run. `what` is its name in an error. */
  choice<const T>(key: string, what: string, known: readonly T[], usual?: T): T {
    const value = usual === undefined ? this.required(key, ANYTHING) : (this.optional(key, ANYTHING) ?? usual);
    if (known.includes(value as T)) return value as T;
    throw this.fault(`unknown ${what} ${show(value)} in ${this.path}${key}; the known ones are ${known.join(", ")}`);
  }

  /** Refuses a setting that we do not follow, unless it is missing or has one of the values that change nothing. */
  only(key: string, ...neutral: unknown[]): void {
    const value = this.optional(key, ANYTHING);
    if (value === undefined || neutral.includes(value) || (Array.isArray(value) && value.length === 0)) return;
    throw this.fault(`${this.path}${key} is ${show(value)}, and that setting is not supported`);
  }

  /** Lists keys that are known to change no result. */
  ignore(...keys: string[]): void {
    for (const key of keys) this.#known.add(key);
  }

  /** Refuses a setting that nothing has asked for, if it is switched on and its name is of a kind that changes results. */
  refuseUnknown(kinds: RegExp): void {
    for (const key of Object.keys(this.values)) if (!this.#known.has(key) && kinds.test(key)) this.only(key, false, 0);
  }

  /** The same file, with these values for the keys that it leaves out. */
  withDefaults(defaults: Readonly<Record<string, unknown>>): Settings {
    const filled = new Settings(this.file, { ...defaults, ...this.values }, this.path);
    filled.ignore(...this.#known);
    return filled;
  }

  /** The fields of the object under a key, or none if it is missing. */
  nested(key: string): Settings {
    return new Settings(this.file, this.optional(key, RECORD), `${this.path}${key}.`);
  }

  /** The fields whose keys start with `prefix` and a dot, which is how GGUF groups them. */
  under(prefix: string): Settings {
    const keys = Object.keys(this.values).filter((key) => key.startsWith(`${prefix}.`));
    this.ignore(...keys);
    const entries = keys.map((key) => [key.slice(prefix.length + 1), this.values[key]]);
    return new Settings(this.file, Object.fromEntries(entries), `${this.path}${prefix}.`);
  }

  /** An error that names the file. */
  fault(cause: string): FileError {
    return new FileError(`${this.file}: ${cause}`);
  }
}

const ANYTHING = rule("anything", () => true);
