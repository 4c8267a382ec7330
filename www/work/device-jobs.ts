import { type Info, info } from "margay";

export const describe = (): Info => info();
