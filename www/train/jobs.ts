// The Train panel's worker. The page asks for a short stretch of training at a time, so other jobs get in between.
import * as m from "margay";
import { Problem } from "../work/protocol.js";
import { pieceIn } from "./mnist.js";
import { BATCH, GALLERY, SIDE, STEPS, STEPS_A_PIECE } from "./plan.js";
import { NO_CHECKPOINT, Session } from "./session.js";

const STRETCH_MS = 80;
/** Testing waits until training has had this many times as long as the last test took. */
const TRAINING_PER_TEST = 8;
/** Early on accuracy climbs too fast for that, so these steps are tested in any case. */
const MILESTONES = [16, 32, 64, 128, STEPS];

export interface Report {
  device: m.Device;
  losses: number[];
  /** The digit that the network sees in each image of the gallery. */
  guesses: number[];
  imagesPerSecond?: number | undefined;
  score?: { correct: number; count: number } | undefined;
}

let session: Session | undefined;
let stepsPerStretch = 1;
let msUntilTest = 0;

function adopt(next: Session): Session {
  [session, stepsPerStretch, msUntilTest] = [next, 1, 0];
  return next;
}

/** A switch of device goes through a checkpoint, so training carries on where it was. */
function current(): Session {
  if (session === undefined) return adopt(new Session());
  return session.device === m.info().device ? session : adopt(Session.restore(session.save()));
}

/** `tests` are pieces of the test set, from its first on. Without any, it gives only the losses. */
async function report(now: Session, tests: readonly File[], scores: boolean): Promise<Report> {
  const { device, losses } = now;
  if (tests.length === 0) return { device, losses, guesses: [] };
  const pieces = await Promise.all(tests.map(pieceIn));
  const probabilities = await now.classify(pieces[0].images.narrow(0, 0, GALLERY));
  const guesses = Array.from({ length: GALLERY }, (_, at) => {
    const row = probabilities.slice(10 * at, 10 * at + 10);
    return row.indexOf(Math.max(...row));
  });
  const began = performance.now();
  const score = scores ? await now.test(pieces) : undefined;
  if (scores) msUntilTest = TRAINING_PER_TEST * Math.min(performance.now() - began, 1000);
  return { device, losses, guesses, score };
}

/** The first test images and their digits. */
export async function samples(file: File): Promise<{ pixels: Uint8Array; labels: Uint8Array }> {
  const { images, labels } = await pieceIn(file);
  return { pixels: (await images.data()) as Uint8Array, labels: (await labels.data()) as Uint8Array };
}

export const look = (tests: File[]): Promise<Report> => report(current(), tests, false);
export const test = (tests: File[]): Promise<Report> => report(current(), tests, true);
export const reset = (tests: File[]): Promise<Report> => report(adopt(new Session()), tests, false);

/** Trains on piece number `at`, unless an earlier request has taken the run to another. */
export async function train({ at, file, tests }: { at: number; file: File; tests: File[] }): Promise<Report> {
  const now = current();
  const before = now.losses.length;
  if (Math.floor(before / STEPS_A_PIECE) !== at) return report(now, tests, false);
  const ms = await now.train(await pieceIn(file), stepsPerStretch);
  const steps = now.losses.length - before;
  stepsPerStretch = Math.max(1, Math.min(2 * stepsPerStretch, Math.round((steps * STRETCH_MS) / ms) || 1));
  msUntilTest -= ms;
  const isMilestone = MILESTONES.some((step) => before < step && step <= now.losses.length);
  const state = await report(now, tests, msUntilTest <= 0 || isMilestone);
  return { ...state, imagesPerSecond: (1000 * steps * BATCH) / ms };
}

export const classify = (pixels: Uint8Array): Promise<number[]> =>
  current().classify(m.tensor(pixels, { shape: [1, 1, SIDE, SIDE] }));

export const save = (): Uint8Array => current().save();

/** The network is replaced only once the file's has been read and tested. */
export async function load({ file, tests }: { file: Blob; tests: File[] }): Promise<Report> {
  if (file.size > 2 ** 24) throw new Problem(NO_CHECKPOINT);
  const loaded = Session.restore(new Uint8Array(await file.arrayBuffer()));
  const state = await report(loaded, tests, true);
  adopt(loaded);
  return state;
}
