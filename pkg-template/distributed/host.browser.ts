// Pages and their workers, where a job has one rank.
import { alone, DistributedError, type Transport } from "./transport.js";

export const isRank: boolean = false;

export const openTransport = (): Transport => alone;

export async function runRanks(): Promise<void> {
  throw new DistributedError("a page cannot launch ranks, as it is not told when a worker dies; use setNumThreads");
}
