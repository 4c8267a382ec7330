// Another library has started MPI, has a collective of its own under way, and ends MPI itself.
import assert from "node:assert/strict";
import koffi from "koffi";
import * as m from "margay";
import { world } from "margay/distributed";

const library = koffi.load(process.env.MARGAY_MPI_LIBRARY ?? "libmpi.so.40", { global: true });
const call = (name, ...values) => {
  const parameters = values.map((value) => (typeof value === "number" ? "int" : "void *"));
  assert.equal(library.func(`MPI_${name}`, "int", parameters)(...values), 0);
};
const [everyone, request] = [koffi.address(library.symbol("ompi_mpi_comm_world")), new BigUint64Array(1)];
call("Init_thread", null, null, 1, new Int32Array(1));
process.on("exit", () => call("Finalize"));

const group = world();
if (group.rank === 0) call("Ibarrier", everyone, request);
assert.deepEqual(group.allReduce(m.ones([2])).val(), [2, 2]);
if (group.rank === 1) call("Ibarrier", everyone, request);
call("Wait", request, null);
console.log(`mpi ${group.rank}/2 passed`);
