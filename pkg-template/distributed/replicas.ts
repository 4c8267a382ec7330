// Checks that tensors which every rank is taken to hold alike are alike. Ranks compare fingerprints, not elements.

import { fingerprint, fingerprintAt } from "../generated/margay.js";
import * as P from "../generated/primitives.js";
import { isSymbolic } from "../graph/record.js";
import { untracked } from "../nn/gradients.js";
import { toBytes } from "../ops/json.js";
import { cpu, execute } from "../runtime/dispatch.js";
import type { Inputs } from "../runtime/frame.js";
import { scripted } from "../runtime/primitive.js";
import { bytesUpTo } from "../runtime/wasm.js";
import { isComplexTensor, pairsOf } from "../tensor/complex.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout } from "../tensor/layout.js";
import { storageOf, Tensor } from "../tensor/tensor.js";
import { levelsOf } from "../transforms/batched.js";
import { noteShared, together } from "./collectives.js";
import { bytesOf, DistributedError, type Team, type Transport } from "./transport.js";

export const realParts = (tensor: Tensor): Tensor => (isComplexTensor(tensor) ? pairsOf(tensor) : tensor);

/** A view without repeats whose dims are in the order of memory, so that a transposed weight needs no copy. */
function inMemoryOrder(tensor: Tensor): Tensor {
  if (tensor._layout.contiguous) return tensor;
  const { strides } = tensor;
  const once = strides.reduce((view, stride, dim) => (stride === 0 ? P.slice(view, dim, 0, 1, 1) : view), tensor);
  const order = [...strides.keys()].sort((a, b) => strides[b] - strides[a]);
  return P.permute(once, order);
}

function bytesToCompare(input: Inputs[number]): Uint8Array {
  if (!(input instanceof Tensor)) return new Uint8Array(Float64Array.of(Number(input)).buffer);
  const { bits, blockSize } = input._layout.info;
  // Packed elements may start and end in the middle of a byte.
  if (bits % 8 !== 0 || blockSize > 1) return toBytes(input);
  const view = inMemoryOrder(input);
  return bytesOf(view._layout.contiguous ? view : cpu.execute(P.table.cast, [view], [view.dtype]));
}

const extend = (hash: number, bytes: Uint8Array): number =>
  bytes.buffer === bytesUpTo(0).buffer ? fingerprintAt(hash, bytes.byteOffset, bytes.length) : fingerprint(hash, bytes);

/** A hash of numbers, and of ordinary tensors on the CPU. */
export const fingerprintOf = (inputs: Inputs): number =>
  inputs.reduce((hash: number, input) => untracked(() => extend(hash, bytesToCompare(input))), 0);

const isReadable = (input: Inputs[number]): boolean =>
  !(input instanceof Tensor) || (storageOf(input).device === "cpu" && !isSymbolic(input));

/** Has the next collective check that every rank used these operands, which saves a message of its own. */
export function noteReplicas(inputs: Inputs): void {
  const readable = inputs.filter((input) => input != null && isReadable(input));
  if (readable.length > 0) noteShared(fingerprintOf(readable));
}

/** Up to two words that the members of some teams must agree on, and for each what to say if they do not. */
export type Claims = readonly (readonly [word: number, complaint: string])[];

/** A collective that fails the job unless this rank's claims are those of every member of its teams. */
export function requireSame(text: string, detail: string, teams: readonly Team[], claims: Claims): void {
  const words = claims.map(([word]) => word >>> 0);
  const compare = ({ rank }: Transport, wordFrom: (rank: number, at: number) => number): void => {
    for (const other of teams.flatMap(({ members }) => members)) {
      const at = words.findIndex((word, at) => wordFrom(other, at) !== word);
      if (at < 0) continue;
      throw new DistributedError(
        `at ${text}, ranks ${Math.min(rank, other)} and ${Math.max(rank, other)} ${claims[at][1]}`,
      );
    }
  };
  together(text, detail, compare, words);
}

/** `others` is called each time that the op runs. */
type Attributes = readonly [text: string, team: Team, complaint: string, others: () => Claims];

/** As a primitive, the check is part of a lazy graph too. Its result means nothing. */
const COMPARE = scripted<Attributes>("compareReplicas", {
  plan: () => [contiguousLayout(dtypeInfo("uint8"), [1])],
  run: (inputs, _, [text, team, complaint, others]) =>
    requireSame(text, "", [team], [[fingerprintOf(inputs), complaint], ...others()]),
});

/** Fails the job unless ordinary tensors have the same elements on every member of a team. */
export function requireReplicas(
  tensors: readonly Tensor[],
  text: string,
  team: Team,
  complaint: string,
  others: () => Claims = () => [],
): void {
  if (team.members.length === 1) return;
  untracked(() => {
    const inputs = tensors.filter((tensor) => tensor.device === "cpu" && levelsOf(tensor).length === 0).map(realParts);
    if (inputs.length > 0) execute(COMPARE, inputs, [text, team, complaint, others]);
  });
}
