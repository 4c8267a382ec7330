// `margay.amp`

export { autocast } from "../amp/autocast.js";
