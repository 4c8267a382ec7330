import { check } from "./check.js";

check().then((result) => postMessage(result));
