// Tries each relaxed SIMD instruction that kernels use on known answers. An engine may accept one and compile it wrongly:
// without AVX, V8's baseline compiler overwrites an operand of the dot product.
import { compile } from "./compile.js";

/** The middle byte of each opcode, its operands, and its result. The products are exact, so fusing changes nothing. */
const QUESTIONS = [
  // f32x4.relaxed_madd
  [
    0x85,
    [Float32Array.of(2, -3, 5, 7), Float32Array.of(11, 13, -17, 19), Float32Array.of(1, 2, 3, -4)],
    Float32Array.of(23, -37, -82, 129),
  ],
  // f64x2.relaxed_madd
  [0x87, [Float64Array.of(2, -3), Float64Array.of(11, 13), Float64Array.of(1, -4)], Float64Array.of(23, -43)],
  // i16x8.relaxed_dot_i8x16_i7x16_s
  [
    0x92,
    [
      Int8Array.of(-128, -128, 127, 127, -1, 2, 3, -4, 5, 6, -7, -8, 9, 0, 100, -50),
      Int8Array.of(127, 127, 127, 127, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 2, 1),
    ],
    Int16Array.of(-32512, 32258, 7, -23, 167, -317, 261, 150),
  ],
] as const;

const [LOCAL_GET, LOCAL_SET, I32_CONST, I32_AND, END, V128, I32, SIMD] = [
  0x20, 0x21, 0x41, 0x71, 0x0b, 0x7b, 0x7f, 0xfd,
];
const [V128_CONST, I8X16_EQ, I8X16_ALL_TRUE] = [0x0c, 0x23, 0x63];

const constant = ({ buffer }: ArrayBufferView): number[] => [SIMD, V128_CONST, ...new Uint8Array(buffer)];

/** Compares the vector on the stack with the expected one, and folds that into the verdict beneath it. */
const check = (expected: ArrayBufferView): number[] => [
  ...constant(expected),
  SIMD,
  I8X16_EQ,
  SIMD,
  I8X16_ALL_TRUE,
  I32_AND,
];

/**
 * Code that asks one question in several ways. A result may take the register of an operand that is needed no more, and
 * the wrong code lies on those paths. So each set of operands in turn is held in locals, and checked afterwards.
 */
function ask([opcode, operands, result]: (typeof QUESTIONS)[number]): number[] {
  let code: number[] = [];
  for (let held = 0; held < 1 << operands.length; held++) {
    const [before, after]: number[][][] = [[], []];
    for (const [at, operand] of operands.entries()) {
      before.push(constant(operand));
      if ((held & (1 << at)) === 0) continue;
      before.push([LOCAL_SET, at, LOCAL_GET, at]);
      after.push([LOCAL_GET, at], check(operand));
    }
    code = code.concat(...before, [SIMD, opcode, 0x02], check(result), ...after);
  }
  return code;
}

/** Bytes behind their count, which is below 2 ** 14. */
const sized = (bytes: number[]): number[] => [(bytes.length & 0x7f) | 0x80, bytes.length >> 7].concat(bytes);

/** A module whose function `f` has three vector locals, and returns 1 if every answer is right. */
export function probeModule(): Uint8Array<ArrayBuffer> {
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const [types, functions, exports] = [
    [1, 5, 1, 0x60, 0, 1, I32],
    [3, 2, 1, 0],
    [7, 5, 1, 1, 0x66, 0, 0],
  ];
  const body = [1, 3, V128, I32_CONST, 1].concat(...QUESTIONS.map(ask), END);
  return new Uint8Array(header.concat(types, functions, exports, 10, sized([1].concat(sized(body)))));
}

/** Runs the module that `probeModule` made. */
export function answersRightly(bytes: Uint8Array<ArrayBuffer>): boolean {
  return (new WebAssembly.Instance(compile(bytes)).exports.f as () => number)() === 1;
}
