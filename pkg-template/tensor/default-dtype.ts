import type { DType } from "./dtypes.js";

/** `api/defaults.ts` changes it. */
export const defaults = { dtype: "float32" as DType };

/** The dtype of a float tensor for which none is asked. */
export const getDefaultDtype = (): DType => defaults.dtype;
