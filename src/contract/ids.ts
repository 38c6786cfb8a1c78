import { customAlphabet } from "nanoid";

// The default alphabet can begin an id with "-", which programs read as a flag.
export const newId: () => string = customAlphabet("0123456789abcdefghijklmnopqrstuvwxyz", 10);

export const newHandle = (): string => `dede_${newId()}`;
