import type * as m from "../../index.js";

/** A loaded model, with the calls that serve it. */
export abstract class Served<Network extends m.nn.Module> {
  readonly #model: Network;
  /** A parameter, which tells the device. Finding one walks the whole network, which a short call would notice. */
  #witness: m.Tensor;

  /** @internal */
  constructor(model: Network) {
    this.#model = model;
    [this.#witness] = model.parameters();
  }

  /** The network, with frozen parameters. */
  get model(): Network {
    return this.#model;
  }

  /** @internal */
  protected get device(): m.Device {
    if (!this.#witness.hasData) [this.#witness] = this.#model.parameters();
    return this.#witness.device;
  }

  /** Frees the weights now. */
  dispose(): void {
    this.#model.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
