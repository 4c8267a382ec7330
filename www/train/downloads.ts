// The pieces of MNIST, each downloaded once.
import { Problem } from "../work/protocol.js";
import { NO_DIGITS } from "./plan.js";

export type PieceName = `${"train" | "t10k"}-${number}`;

const files = new Map<PieceName, Promise<File>>();
const arrived = new Set<PieceName>();

async function fetchPiece(name: PieceName): Promise<File> {
  try {
    const response = await fetch(`mnist/${name}.npz`);
    if (!response.ok) throw new Error(response.statusText);
    const file = new File([await response.arrayBuffer()], name);
    arrived.add(name);
    return file;
  } catch {
    files.delete(name);
    throw new Problem(NO_DIGITS);
  }
}

export function download(name: PieceName): Promise<File> {
  const file = files.get(name) ?? fetchPiece(name);
  files.set(name, file);
  return file;
}

export const hasArrived = (name: PieceName): boolean => arrived.has(name);

/** For when one has turned out not to be what was asked for. The browser's cache has the good ones. */
export function forgetDownloads(): void {
  for (const name of arrived) files.delete(name);
  arrived.clear();
}
