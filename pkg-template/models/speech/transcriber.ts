// Speech to text. A long sound is heard a window at a time, each starting where the last whole segment ended.
import type * as m from "../../index.js";
import { type AudioInput, readAudio } from "../../media/index.js";
import { keepOutOfProxies } from "../../runtime/unproxied.js";
import { configOf, preprocessorOf, taskOf } from "../files/configs.js";
import { loading, type ModelSource, SOURCE_OPTIONS, type SourceOptions, withFiles } from "../files/source.js";
import { KVCache } from "../generation/kv-cache.js";
import { DecoderPass } from "../generation/pass.js";
import { checkOptions, SIGNAL, SWITCH, TEXT } from "../options.js";
import { blueprintFromJson } from "../registry.js";
import { Batcher, inBatches } from "../serving/batcher.js";
import { Served } from "../serving/served.js";
import { awaited, paced, type Steps, scope, step } from "../serving/steps.js";
import { Tokenizer } from "../text/tokenizer.js";
import { loadNetwork } from "../weights.js";
import { FeatureExtractor, type Spectrogram } from "./features.js";
import { Rules } from "./rules.js";
import type { Memory, SpeechBlueprint, Whisper } from "./whisper.js";

export interface TranscribeOptions {
  /** What is spoken, as a code such as `"de"` or an English name. By default the model detects it in the first window. */
  language?: string | undefined;
  /** `"translate"` gives the text in English. */
  task?: "transcribe" | "translate" | undefined;
  /** Whether the model times its segments. A sound of more than 30 seconds is always timed. */
  timestamps?: boolean | undefined;
  /** Stops the work, which rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface Segment {
  /** In seconds. */
  start: number;
  end: number;
  text: string;
  /** The tokens of the text, with their timestamps. */
  ids: number[];
}

export interface Transcript {
  text: string;
  /** Without timestamps, the whole sound is one segment. */
  segments: Segment[];
  /** The code of the language, unless the model knows only English. */
  language: string | undefined;
}

/** The next token of one window's text. */
interface Request {
  readonly id: number;
  readonly cache: KVCache;
  readonly memory: Memory;
}

/** The windows that are decoded together. Each has its own keys to read, so more of them gain little. */
const BATCH_WINDOWS = 8;

/** A timestamp counts the encoder's positions, each of which stands for two frames. */
const TICK_FRAMES = 2;

/**
 * Cuts a window's tokens between each two timestamps in a row. Unless they end in a lone timestamp, the speech goes on
 * past the window, so what follows the last cut is left for the next one. Times are in frames from the window's start.
 */
function cut(tokens: readonly number[], firstTimestamp: number, frames: number) {
  const isTime = (at: number) => tokens[at] >= firstTimestamp;
  const timeAt = (at: number) => (isTime(at) ? (tokens[at] - firstTimestamp) * TICK_FRAMES : 0);
  const ends = [...tokens.keys()].filter((at) => isTime(at) && isTime(at + 1));
  if (ends.length === 0) {
    const end = timeAt(tokens.findLastIndex((_, at) => isTime(at))) || frames;
    return { parts: [{ start: 0, end, ids: [...tokens] }], advance: frames };
  }
  const isComplete = isTime(tokens.length - 1) && !isTime(tokens.length - 2);
  if (isComplete) ends.push(tokens.length - 1);
  const parts = ends.map((end, at) => {
    const start = at === 0 ? 0 : ends[at - 1] + 1;
    return { start: timeAt(start), end: timeAt(end), ids: tokens.slice(start, end + 1) };
  });
  // A model that ends its last segment at 0 must not be asked about the same window for ever.
  return { parts, advance: (!isComplete && parts[parts.length - 1].end) || frames };
}

export class Transcriber extends Served<m.nn.Module> {
  readonly tokenizer: Tokenizer;
  readonly #whisper: Whisper;
  readonly #extractor: FeatureExtractor;
  readonly #rules: Rules;
  readonly #batcher = new Batcher<Request, Float32Array>({
    group: (requests) => inBatches([...requests.keys()], BATCH_WINDOWS),
    run: (requests) => this.#logits(requests),
  });

  /** @internal */
  constructor(model: Whisper, tokenizer: Tokenizer, extractor: FeatureExtractor, rules: Rules) {
    super(model);
    [this.#whisper, this.tokenizer, this.#extractor, this.#rules] = [model, tokenizer, extractor, rules];
  }

  /** What is said in a sound of any length. Each token is the likeliest one. */
  transcribe(audio: AudioInput, options: TranscribeOptions = {}): Promise<Transcript> {
    return loading("transcribe", () => {
      checkOptions("transcribe", options, { language: TEXT, task: TEXT, timestamps: SWITCH, signal: SIGNAL });
      const settings = { ...options };
      return paced(this.#transcribe(audio, settings), () => settings.signal?.throwIfAborted());
    });
  }

  *#transcribe(audio: AudioInput, options: TranscribeOptions): Steps<Transcript> {
    const [rules, { sampleRate, hop, windowFrames }, { signal }] = [this.#rules, this.#extractor, options];
    const sound = yield* awaited(readAudio(audio, { sampleRate, device: "cpu", signal }));
    const [, samples] = sound.shape;
    const isLong = Math.floor(samples / hop) > windowFrames;
    const timestamps = isLong || (options.timestamps ?? rules.usesTimestamps);
    const prompt = rules.prompt(options, timestamps);
    const spectrogram = yield* scope(this.#extractor.spectrogram(sound));
    sound.dispose();
    const [frames, segments] = [samples === 0 ? 0 : spectrogram[0].shape[0], [] as Segment[]];
    const textOf = (ids: readonly number[]) => this.tokenizer.decode(ids.filter((id) => id < rules.endId));
    for (let first = 0; first < frames; ) {
      const tokens = yield* scope(this.#hear(spectrogram, first, prompt, timestamps, signal));
      const { parts, advance } = cut(tokens, rules.firstTimestamp, Math.min(windowFrames, frames - first));
      const seconds = (frame: number) => ((first + frame) * hop) / sampleRate;
      for (const { start, end, ids } of parts)
        segments.push({ start: seconds(start), end: seconds(end), text: textOf(ids), ids });
      first += advance;
    }
    const ids = segments.flatMap((segment) => segment.ids);
    const whole = { start: 0, end: samples / sampleRate, text: textOf(ids), ids };
    return {
      text: whole.text,
      segments: timestamps || samples === 0 ? segments : [whole],
      language: rules.languageOf(prompt),
    };
  }

  /** The tokens for the window from the frame `first`. A language that is still open is written into the prompt. */
  *#hear(
    spectrogram: Spectrogram,
    first: number,
    prompt: (number | null)[],
    timestamps: boolean,
    signal: AbortSignal | undefined,
  ): Steps<number[]> {
    const features = yield* step(() => this.#extractor.window(spectrogram, first).to(this.device));
    const memory = yield* scope(this.#whisper.listen(features));
    const [rules, cache, tokens] = [this.#rules, new KVCache(), [] as number[]];
    // Concurrent calls ask for one token each in the same turn of the event loop, so they share a batch.
    const logitsAfter = (id: number) => awaited(this.#batcher.submit([{ id, cache, memory }], signal));
    try {
      let logits: Float32Array = new Float32Array();
      for (const at of prompt.keys()) {
        prompt[at] ??= rules.detectLanguage(logits);
        [logits] = yield* logitsAfter(prompt[at]);
      }
      for (;;) {
        const id = rules.choose(logits, tokens, timestamps);
        if (id === rules.endId || tokens.push(id) >= rules.mostTokens(prompt.length)) return tokens;
        [logits] = yield* logitsAfter(id);
      }
    } finally {
      cache.dispose();
    }
  }

  *#logits(requests: readonly Request[]): Steps<Float32Array[]> {
    const decoder = this.#whisper.decoderFor(requests.map(({ memory }) => memory));
    const rows = requests.map(({ id, cache }) => ({ ids: [id], cache, length: cache.length + 1 }));
    const pass = new DecoderPass(decoder, rows, this.device);
    let isDone = false;
    try {
      while (pass.advance()) yield [];
      yield [];
      const logits = yield* step(() => decoder.logits(pass.states));
      const all = (yield* awaited(logits.data())) as Float32Array;
      isDone = true;
      return requests.map((_, at) => all.slice(at * decoder.vocabulary, (at + 1) * decoder.vocabulary));
    } finally {
      pass.dispose();
      // After a failure the batcher asks again, one call at a time.
      if (!isDone) for (const { cache, length } of rows) cache.ids.length = length - 1;
    }
  }

  override dispose(): void {
    super.dispose();
    this.#extractor.dispose();
  }
}

/**
 * Loads a Whisper model onto the default device.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the model is of another kind.
 */
export async function transcriber(source: ModelSource, options: SourceOptions = {}): Promise<Transcriber> {
  checkOptions("transcriber", options, SOURCE_OPTIONS);
  return withFiles("transcriber", source, options, async (files) => {
    const json = await configOf(files);
    const blueprint = blueprintFromJson<SpeechBlueprint>("speech", json);
    if ((taskOf(json) ?? "ConditionalGeneration") !== "ConditionalGeneration")
      throw json.fault(`the model is a ${json.values.architectures}, which does not transcribe`);
    const generation = await files.settings("generation_config.json", true);
    const rules = new Rules(Object.keys(generation.values).length > 0 ? generation : json, json, blueprint.config);
    const extractor = new FeatureExtractor(await preprocessorOf(files, "feature_extractor"), blueprint.config);
    try {
      const tokenizer = await Tokenizer.from(files, false);
      return new Transcriber(await loadNetwork(files, blueprint), tokenizer, extractor, rules);
    } catch (error) {
      extractor.dispose();
      throw error;
    }
  });
}

keepOutOfProxies(Transcriber);
