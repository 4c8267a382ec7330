// MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges, in the pieces that `scripts/lib/demo.mjs` cuts.
// Training starts when the first piece is here.
import { loadFrom, type Tensor } from "margay";
import { BATCH } from "./plan.js";

export const PIECES = 10;
const BATCHES_A_PIECE = 60_000 / PIECES / BATCH;

/** On the CPU: `images` is `[count, 1, 28, 28]` bytes, and `labels` their digits. */
type Piece = Record<string, Tensor>;
const pieces = new Map<string, Promise<Piece>>();

export function piece(folder: string, part: "train" | "t10k", at: number): Promise<Piece> {
  const url = `${folder}${part}-${at}.npz`;
  const loading = pieces.get(url) ?? loadFrom(url, { device: "cpu" });
  pieces.set(url, loading);
  loading.catch(() => pieces.delete(url));
  return loading;
}

/** The piece that a step trains on, and where its batch starts. The next piece downloads meanwhile. */
export async function batchOf(folder: string, step: number): Promise<[Piece, start: number]> {
  const at = Math.floor(step / BATCHES_A_PIECE);
  const found = await piece(folder, "train", at);
  if (at + 1 < PIECES) piece(folder, "train", at + 1);
  return [found, (step % BATCHES_A_PIECE) * BATCH];
}
