// The sizes of a run, which the page and the worker both need.

export const BATCH = 60;
/** One pass over the 60,000 training images. */
export const STEPS = 1000;
/** The test images that the page shows with the network's guesses. */
export const GALLERY = 24;
export const SIDE = 28;
export const PIXELS = SIDE * SIDE;
/** The training images come in so many pieces, and so do the test images. */
export const PIECES = 10;
export const STEPS_A_PIECE = STEPS / PIECES;

export const NO_DIGITS = "The digits could not be downloaded. Check the connection, and try again.";
