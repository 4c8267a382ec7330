// One network in training, on the device that was the default when it was made.
import * as m from "margay";
import { batchOf, piece } from "./mnist.js";
import { createTrainer } from "./network.js";
import { BATCH, STEPS } from "./plan.js";

const KIND = "margay demo: MNIST";

interface Checkpoint {
  kind: string;
  model: Record<string, m.Tensor>;
  optimizer: m.Optim.OptimizerState;
  schedule: m.LRScheduler.SchedulerState;
  losses: m.Tensor;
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
    const saved = m.load<Checkpoint>(file, { device: "cpu" });
    if (saved.kind !== KIND || !(saved.losses instanceof m.Tensor) || saved.losses.numel > STEPS)
      throw new m.FileError("the file holds tensors, but it is not a checkpoint that this page saved");
    const session = new Session();
    session.trainer.model.loadStateDict(saved.model);
    session.trainer.optimizer.loadStateDict(saved.optimizer);
    session.trainer.schedule.loadStateDict(saved.schedule);
    session.losses = saved.losses.toFlatArray().map(Number);
    return session;
  }

  save(): Uint8Array {
    const { model, optimizer, schedule } = this.trainer;
    return m.save({ kind: KIND, model, optimizer, schedule, losses: m.tensor(this.losses, { device: "cpu" }) });
  }

  /** Takes up to `count` steps. Gives the milliseconds that they took, without downloads. */
  async train(folder: string, count: number): Promise<number> {
    const steps = Array.from(
      { length: Math.min(count, STEPS - this.losses.length) },
      (_, at) => this.losses.length + at,
    );
    const batches = await Promise.all(steps.map((step) => batchOf(folder, step)));
    if (batches.length === 0) return 0;
    const began = performance.now();
    // The losses are read together, so that a GPU is waited for once.
    const losses = m.tidy(() =>
      m.stack(
        batches.map(([{ images, labels }, start]) => {
          const [x, y] = [images, labels].map((all) => all.narrow(0, start, BATCH).to(this.device));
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

  /** The accuracy on the first pieces of the test set. */
  async test(folder: string, pieces: number): Promise<{ correct: number; count: number }> {
    const score = { correct: 0, count: 0 };
    for (const { images, labels } of await Promise.all(
      Array.from({ length: pieces }, (_, at) => piece(folder, "t10k", at)),
    )) {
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
