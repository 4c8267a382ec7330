// Pages and workers, which can neither see their engine's flags nor set them.

export function chooseKernels(_use: (wide: boolean) => void): void {}
