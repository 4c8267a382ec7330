// What `browser.test.mjs` runs in a page.
import * as m from "margay";
import { readAudio, readImage, resize, toImage } from "margay/media";
import * as models from "margay/models";

const plain = async (tensor) => ({ shape: tensor.shape, values: [...(await tensor.data())] });

/** A file's tensor, or the message of its error. A file is a URL, or bytes as an array. */
export function read([kind, file]) {
  const reader = kind === "image" ? readImage : readAudio;
  return reader(Array.isArray(file) ? new Blob([Uint8Array.from(file)]) : file).then(plain, String);
}

export const useGpu = () => m.init({ device: "webgpu" }).then(() => {});

export const resized = async (url) => plain(resize(toImage(await readImage(url)), [5, 25], "bicubic"));

/** The result of a model's main call, and its device. */
export async function run({ loader, url, method, inputs }) {
  const model = await models[loader](url);
  const result = await model[method](...inputs);
  return {
    device: model.model.parameters()[0].device,
    result: result instanceof m.Tensor ? await plain(result) : result,
  };
}
