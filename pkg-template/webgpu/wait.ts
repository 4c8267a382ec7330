// Waiting for the GPU. No host tells of finished work well by itself: a browser looks for it too seldom, and Node's Dawn
// too often. Each host's `attend` makes up for that while a read is waiting.
import { attend } from "./host.js";

/** The reads that are waiting for one device. Times are in milliseconds. */
export class Waits {
  readonly device: GPUDevice;
  count = 0;
  /** When a read last started or ended. */
  since = 0;
  /** How long it took from then until the last read ended. */
  lastLength = 0;
  private isAttended = false;

  constructor(device: GPUDevice) {
    this.device = device;
  }

  /** Gives what `answer` does, which is a promise of the device's that never rejects. */
  async until<T>(answer: Promise<T>): Promise<T> {
    this.count++;
    this.since = performance.now();
    void this.attend();
    const outcome = await answer;
    this.count--;
    this.lastLength = performance.now() - this.since;
    this.since += this.lastLength;
    void this.attend();
    return outcome;
  }

  private async attend(): Promise<void> {
    if (this.isAttended || this.count === 0) return;
    this.isAttended = true;
    await attend(this);
    this.isAttended = false;
  }
}
