/** The values of one option in a configured `additionalArgs`, whose flags are long and whose values are separate. */
export const optionValues = (args: readonly string[], option: string): string[] =>
  args.filter((_, at) => args[at - 1] === option);
