// What the main entry exports for training.
export {};
