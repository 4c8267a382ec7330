// Fields that decide which ops run. A replay of a trace skips the JavaScript, so the trace has to be told of them.
import { tracing } from "../graph/state.js";

/** A trace is replayed only while the field has this value. */
export function read<Owner extends object, Key extends keyof Owner>(owner: Owner, key: Key): Owner[Key] {
  tracing.current?.observe(owner, String(key), owner[key]);
  return owner[key];
}

/** Each replay sets the fields too. */
export function write<Owner extends object>(owner: Owner, fields: Partial<Owner>): void {
  for (const [key, value] of Object.entries(fields)) tracing.current?.assign(owner, key, value);
  Object.assign(owner, fields);
}
