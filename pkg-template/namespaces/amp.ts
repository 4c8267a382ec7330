// `margay.amp`

export { autocast } from "../amp/autocast.js";
export { GradScaler, type GradScalerState } from "../amp/grad-scaler.js";
