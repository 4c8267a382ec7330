// WebGPU's constants, which Node does not have as globals.
export const BUFFER = { MAP_READ: 1, COPY_SRC: 4, COPY_DST: 8, STORAGE: 128 } as const;
export const TEXTURE = { COPY_SRC: 1, COPY_DST: 2, RENDER_ATTACHMENT: 16 } as const;
/** The rows of a copy between a buffer and a texture start on multiples of this many bytes. */
export const ROW_ALIGNMENT = 256;
/** Subgroup matrices are a draft. An adapter has them only if the user has turned on the host's unsafe features. */
export const SUBGROUP_MATRICES = "chromium-experimental-subgroup-matrix" as GPUFeatureName;
/** The optional features that margay uses where an adapter has them. */
export const WANTED_FEATURES = ["shader-f16", "subgroups", "timestamp-query", SUBGROUP_MATRICES] as const;

export const roundUp = (value: number, step: number): number => Math.ceil(value / step) * step;
