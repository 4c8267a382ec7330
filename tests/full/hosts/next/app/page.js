// A server component, which runs during the build.
import { tensor } from "margay";
import { Client } from "./client.js";

export default function Page() {
  const dot = tensor([1, 2]).matmul(tensor([3, 4]));
  return (
    <main>
      <p id="server">{dot.item()}</p>
      <Client />
    </main>
  );
}
