// A client component, which the server renders too.
"use client";
import { tensor } from "margay";
import { useEffect } from "react";
import { work } from "../work.mjs";

export function Client() {
  useEffect(() => {
    globalThis.outcome = work(new URLSearchParams(location.search).get("model"));
  }, []);
  const dot = tensor([5, 6]).matmul(tensor([7, 8]));
  return <p id="client">{dot.item()}</p>;
}
