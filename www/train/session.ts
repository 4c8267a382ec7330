// One network in training, on the device that was the default when it was made.
import * as m from "margay";
import { Problem } from "../work/protocol.js";
import type { Piece } from "./mnist.js";
import { createTrainer } from "./network.js";
import { BATCH, STEPS, STEPS_A_PIECE } from "./plan.js";

const KIND = "margay demo: MNIST";
export const NO_CHECKPOINT = "That file is not a checkpoint that this page saved, so the network is as it was.";

interface Checkpoint {
  kind: string;
  model: Record<string, m.Tensor>;
  optimizer: m.Optim.OptimizerState;
  schedule: m.LRScheduler.SchedulerState;
  losses: m.Tensor;
}

function isAllFinite(value: unknown): boolean {
  if (value instanceof m.Tensor) return Boolean(value.isfinite().all().item());
  if (typeof value === "number") return Number.isFinite(value);
  return typeof value !== "object" || value === null || Object.values(value).every(isAllFinite);
}

export class Session {
  readonly device = m.info().device;
  /** One for each step so far. */
  losses: number[] = [];
  private readonly trainer: ReturnType<typeof createTrainer>;

  constructor() {
    m.manualSeed(1);
    this.trainer = createTrainer(STEPS);
  }

  static restore(file: Uint8Array): Session {
    try {
      const saved = m.load<Checkpoint>(file, { device: "cpu" });
      if (saved.kind !== KIND || saved.losses.numel > STEPS) throw new Problem(NO_CHECKPOINT);
      if (!isAllFinite(saved))
        throw new Problem("The checkpoint holds NaN or infinite numbers, so the network is as it was.");
      const session = new Session();
      session.trainer.model.loadStateDict(saved.model);
      session.trainer.optimizer.loadStateDict(saved.optimizer);
      session.trainer.schedule.loadStateDict(saved.schedule);
      session.losses = saved.losses.toFlatArray().map(Number);
      return session;
    } catch (error) {
      throw error instanceof Problem || error instanceof m.DeviceError ? error : new Problem(NO_CHECKPOINT);
    }
  }

  save(): Uint8Array {
    const { model, optimizer, schedule } = this.trainer;
    return m.save({ kind: KIND, model, optimizer, schedule, losses: m.tensor(this.losses, { device: "cpu" }) });
  }

  /** Takes up to `count` steps, as far as the piece that they are in goes. Gives the milliseconds that they took. */
  async train({ images, labels }: Piece, count: number): Promise<number> {
    const [first, began] = [this.losses.length % STEPS_A_PIECE, performance.now()];
    // The losses are read together, so that a GPU is waited for once.
    const losses = m.tidy(() =>
      m.stack(
        Array.from({ length: Math.min(count, STEPS_A_PIECE - first) }, (_, at) => {
          const [x, y] = [images, labels].map((all) => all.narrow(0, (first + at) * BATCH, BATCH).to(this.device));
          const loss = this.trainer.step(x, y);
          this.trainer.schedule.step();
          return loss;
        }),
      ),
    );
    this.losses.push(...(await take(losses)));
    return performance.now() - began;
  }

  /** The ten probabilities of each image, one image after the other. */
  classify(images: m.Tensor): Promise<number[]> {
    return take(m.tidy(() => m.noGrad(() => this.trainer.logits(images.to(this.device)).softmax(1))));
  }

  /** The accuracy on some pieces of the test set. */
  async test(pieces: readonly Piece[]): Promise<{ correct: number; count: number }> {
    const score = { correct: 0, count: 0 };
    for (const { images, labels } of pieces) {
      const hits = () => this.trainer.logits(images.to(this.device)).argmax(1).eq(labels.to(this.device)).sum();
      score.correct += (await take(m.tidy(() => m.noGrad(hits))))[0];
      score.count += labels.numel;
    }
    return score;
  }
}

/** Reads a tensor without blocking, and frees it. */
async function take(tensor: m.Tensor): Promise<number[]> {
  const values = await tensor.data().finally(() => tensor.dispose());
  return Array.from<unknown, number>(values, Number);
}
