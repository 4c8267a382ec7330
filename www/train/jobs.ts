// The Train panel's worker. The page asks for a short stretch of training at a time, so other jobs get in between.
import * as m from "margay";
import { PIECES, piece } from "./mnist.js";
import { BATCH, GALLERY, SIDE, STEPS } from "./plan.js";
import { Session } from "./session.js";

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

async function report(folder: string, tests: boolean): Promise<Report> {
  const now = current();
  const { images } = await piece(folder, "t10k", 0);
  const probabilities = await now.classify(images.narrow(0, 0, GALLERY));
  const guesses = Array.from({ length: GALLERY }, (_, at) => {
    const row = probabilities.slice(10 * at, 10 * at + 10);
    return row.indexOf(Math.max(...row));
  });
  const began = performance.now();
  const score = tests ? await now.test(folder, now.losses.length < STEPS ? 1 : PIECES) : undefined;
  if (tests) msUntilTest = TRAINING_PER_TEST * Math.min(performance.now() - began, 1000);
  return { device: now.device, losses: now.losses, guesses, score };
}

/** The first test images and their digits. */
export async function samples(folder: string): Promise<{ pixels: Uint8Array; labels: Uint8Array }> {
  const { images, labels } = await piece(folder, "t10k", 0);
  return { pixels: (await images.data()) as Uint8Array, labels: (await labels.data()) as Uint8Array };
}

export function reset(folder: string): Promise<Report> {
  adopt(new Session());
  return report(folder, false);
}

export async function train(folder: string): Promise<Report> {
  const now = current();
  const before = now.losses.length;
  const ms = await now.train(folder, stepsPerStretch);
  const steps = now.losses.length - before;
  stepsPerStretch = Math.max(1, Math.min(2 * steps, Math.round((steps * STRETCH_MS) / ms) || 1));
  msUntilTest -= ms;
  const isMilestone = MILESTONES.some((step) => before < step && step <= now.losses.length);
  const state = await report(folder, msUntilTest <= 0 || isMilestone);
  return { ...state, imagesPerSecond: steps > 0 ? (1000 * steps * BATCH) / ms : undefined };
}

export const test = (folder: string): Promise<Report> => report(folder, true);

export const classify = (pixels: Uint8Array): Promise<number[]> =>
  current().classify(m.tensor(pixels, { shape: [1, 1, SIDE, SIDE] }));

export const save = (): Uint8Array => current().save();

/** A file that is refused leaves the network as it was. */
export async function load({ folder, file }: { folder: string; file: Blob }): Promise<Report> {
  if (file.size > 2 ** 24) throw new m.FileError("the file is far larger than a checkpoint that this page saves");
  adopt(Session.restore(new Uint8Array(await file.arrayBuffer())));
  return report(folder, true);
}
