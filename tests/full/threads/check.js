import * as m from "margay";
import { opsThatDiffer } from "../../support/threaded-ops.mjs";

/** Asks for two threads, and tells what came of it. */
export async function check() {
  const differing = await opsThatDiffer(m, 2);
  const { threads, reasons } = m.info();
  return { differing, threads, reason: reasons.threads };
}
