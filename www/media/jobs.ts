// The workers of the Images and Speech panels.
import * as m from "margay";
import { imageClassifier, transcriber } from "margay/models";
import { holder, type News } from "../models/holder.js";
import type { Context } from "../work/protocol.js";

const classifierOf = holder((source: string, options) => imageClassifier(source, options));
const transcriberOf = holder((source: string, options) => transcriber(source, options));

export async function classify({ source, pixels }: { source: string; pixels: ImageData }, context: Context<News>) {
  const model = await classifierOf(source, context);
  context.emit({ working: "Looking…" });
  const began = performance.now();
  const [predictions] = await model.classify([pixels], { topK: 5, signal: context.signal });
  return { predictions, device: m.info().device, ms: performance.now() - began };
}

export interface Sound {
  samples: Float32Array;
  sampleRate: number;
}

export async function transcribe({ source, sound }: { source: string; sound: Sound }, context: Context<News>) {
  const model = await transcriberOf(source, context);
  context.emit({ working: "Listening…" });
  const began = performance.now();
  const { segments, language } = await model.transcribe(sound, { timestamps: true, signal: context.signal });
  return { segments, language, device: m.info().device, ms: performance.now() - began };
}
