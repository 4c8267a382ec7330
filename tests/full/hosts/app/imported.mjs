import { work } from "./work.mjs";

work(process.argv[2]).then((result) => console.log(JSON.stringify(result)));
