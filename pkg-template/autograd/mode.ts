import { ValueError } from "../errors.js";

/** @internal Whether ops are being recorded. */
export const mode = { recording: true };

/** @internal */
export function withRecording<T>(recording: boolean, body: () => T): T {
  const outer = mode.recording;
  mode.recording = recording;
  try {
    return body();
  } finally {
    mode.recording = outer;
  }
}

function withUserFunction<T>(op: string, recording: boolean, body: () => T): T {
  if (typeof body !== "function") throw new ValueError("expected a function", op);
  return withRecording(recording, body);
}

/** Runs a function with nothing recorded. In an async function that lasts until the first `await`. */
export function noGrad<T>(body: () => T): T {
  return withUserFunction("noGrad", false, body);
}

/** Runs a function with ops recorded, even inside `noGrad`. */
export function enableGrad<T>(body: () => T): T {
  return withUserFunction("enableGrad", true, body);
}

/** Whether ops are being recorded. */
export function isGradEnabled(): boolean {
  return mode.recording;
}
