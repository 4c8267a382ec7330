// The Speech panel, which transcribes a sound file. The browser decodes it, so it may be of any kind that the browser plays.
import { onSubmit } from "../models/form.js";
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { attempt, byId, duration, html, svg } from "../shell/dom.js";
import { onFiles, requireSize, sampleFile } from "../shell/files.js";
import { Client } from "../work/client.js";
import { Problem } from "../work/protocol.js";
import type { Sound } from "./jobs.js";

const MAX_BYTES = 200e6;
const MAX_SECONDS = 15 * 60;
/** For a recording that does not state its length. At the bit rate of speech, this is longer than the limit. */
const MAX_UNTIMED_BYTES = 20e6;
/** Whisper's. */
const SAMPLE_RATE = 16_000;
/** About three steps of 16-bit sound, which is what dither leaves of silence. */
const SILENCE = 1e-4;
const WAVEFORM_BARS = 120;

const client = new Client("media");
const [player, transcript] = [byId<HTMLAudioElement>("player"), byId("transcript")];
let sound: Sound | undefined;

const clock = (seconds: number): string =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** From the file's header, without decoding it. It is NaN for what is no sound. */
async function statedSeconds(file: File): Promise<number> {
  const audio = html("audio", { preload: "metadata", src: URL.createObjectURL(file) });
  await new Promise((resolve) => {
    audio.onloadedmetadata = audio.onerror = resolve;
  });
  const { duration: seconds, src } = audio;
  audio.removeAttribute("src");
  audio.load();
  URL.revokeObjectURL(src);
  return seconds;
}

async function open([file]: File[]): Promise<{ file: File; sound: Sound }> {
  const refuse = (): never => {
    throw new Problem(`${file.name} is not a sound that this browser can read. Try a WAV or an MP3 file.`);
  };
  function requireShort(seconds: number): void {
    if (seconds > MAX_SECONDS)
      throw new Problem(
        `${file.name} is too long: it lasts ${clock(Math.ceil(seconds))}, and the limit is ${MAX_SECONDS / 60} minutes.`,
      );
  }
  requireSize(file.name, file.size, MAX_BYTES);
  const stated = await statedSeconds(file);
  if (Number.isNaN(stated)) refuse();
  if (stated === Infinity) requireSize(file.name, file.size, MAX_UNTIMED_BYTES);
  else requireShort(stated);
  const decoded = await new OfflineAudioContext(1, 1, SAMPLE_RATE)
    .decodeAudioData(await file.arrayBuffer())
    .catch(refuse);
  requireShort(decoded.duration);
  // Playing it into one channel mixes the channels.
  const mixer = new OfflineAudioContext(1, decoded.length, SAMPLE_RATE);
  const source = new AudioBufferSourceNode(mixer, { buffer: decoded });
  source.connect(mixer.destination);
  source.start();
  const samples = (await mixer.startRendering()).getChannelData(0);
  if (!samples.every(Number.isFinite)) refuse();
  // Whisper makes words up for silence.
  if (samples.every((sample) => Math.abs(sample) < SILENCE)) throw new Problem(`${file.name} is silent.`);
  return { file, sound: { samples, sampleRate: SAMPLE_RATE } };
}

function waveform({ samples }: Sound): SVGElement {
  const peaks = new Float32Array(WAVEFORM_BARS);
  for (let at = 0; at < samples.length; at++) {
    const place = Math.floor((at * WAVEFORM_BARS) / samples.length);
    peaks[place] = Math.max(peaks[place], Math.abs(samples[at]));
  }
  const loudest = Math.max(...peaks) || 1;
  const bars = Array.from(peaks, (peak, at) => {
    const height = Math.max(peak / loudest || 0, 0.02).toFixed(3);
    return `M${at + 0.5} -${height}V${height}`;
  });
  const box = { viewBox: `0 -1 ${WAVEFORM_BARS} 2`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", box, svg("path", { d: bars.join("") }));
}

function lineOf({ start, text }: { start: number; text: string }): HTMLElement {
  const button = html("button", { type: "button", "aria-label": `Play from ${clock(start)}` }, clock(start));
  button.addEventListener("click", () => {
    player.currentTime = start;
    attempt(byId("speech-problem"), () => player.play());
  });
  return html("li", {}, button, html("p", { dir: "auto" }, text.trim()));
}

const restart = onSubmit("speech", async ({ source, ...listeners }) => {
  if (sound === undefined) throw new Problem("Choose a sound file first, or try the sample.");
  transcript.replaceChildren();
  const input = { source, sound };
  const { segments, language, device, ms } = await client.call("transcribe", await deviceInUse(), input, listeners);
  transcript.replaceChildren(...segments.map(lineOf));
  const length = duration((1000 * input.sound.samples.length) / SAMPLE_RATE);
  const speech = /^[a-z]{2,3}$/.test(language ?? "")
    ? new Intl.DisplayNames("en", { type: "language" }).of(`${language}`)
    : "sound";
  return `Transcribed ${length} of ${speech} in ${duration(ms)} on ${DEVICE_NAMES[device]}.`;
});

onFiles("speech", {
  open,
  openSample: async () => open([await sampleFile("speech.mp3")]),
  take(opened) {
    sound = opened.sound;
    byId("speech-name").textContent = opened.file.name;
    byId("waveform").replaceChildren(waveform(sound));
    const earlier = player.src;
    Object.assign(player, { src: URL.createObjectURL(opened.file), hidden: false });
    URL.revokeObjectURL(earlier);
    return restart();
  },
});
