import { type TUnsafe, Type } from "typebox";

/** A plain `enum`, because some providers reject the `anyOf` and `const` of a union of literals. */
export function choice<const Values extends readonly string[]>(
  values: Values,
  description?: string,
): TUnsafe<Values[number]> {
  return Type.Unsafe<Values[number]>({ type: "string", enum: values, ...(description && { description }) });
}
