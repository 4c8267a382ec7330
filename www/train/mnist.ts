// MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges, in the pieces that `scripts/lib/demo.mjs` cuts.
// The page downloads them, so that the worker never waits for the network.
import { loadFrom, type Tensor } from "margay";
import { Problem } from "../work/protocol.js";
import { NO_DIGITS } from "./plan.js";

/** On the CPU: `images` is `[count, 1, 28, 28]` bytes, and `labels` their digits. */
export type Piece = Record<string, Tensor>;
const pieces = new Map<string, Piece>();

export async function pieceIn(file: File): Promise<Piece> {
  const refuse = (): Promise<never> => Promise.reject(new Problem(NO_DIGITS));
  const piece = pieces.get(file.name) ?? (await loadFrom(file, { device: "cpu" }).catch(refuse));
  pieces.set(file.name, piece);
  return piece;
}
