import { work } from "../../work.mjs";

export async function GET(request) {
  return Response.json(await work(request.nextUrl.searchParams.get("model")));
}
