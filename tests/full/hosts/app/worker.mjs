import { work } from "./work.mjs";

globalThis.onmessage = ({ data }) => work(data).then(postMessage, reportError);
