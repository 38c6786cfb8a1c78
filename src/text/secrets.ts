/** A value as short as "1" is no secret, and hiding it would garble a message. */
const SHORTEST = 6;
/** Local servers take any key, so people write a word such as `ollama`. */
const PLACEHOLDER_KEY = /^([a-z]{1,12}|lm-studio|(no|not)-[a-z-]+)$/i;
/** Such as `production` or `us-east-1`. */
const ORDINARY_VALUE = /^([a-z]{1,14}|\d{1,5})([ ._-]([a-z]{1,14}|\d{1,5})){0,2}$/i;

function isSecret(name: string, value: string): boolean {
  if (value.length < SHORTEST) return false;
  if (/TOKEN|SECRET|PASS|CREDENTIAL|AUTH/i.test(name)) return true;
  return !(/KEY/i.test(name) ? PLACEHOLDER_KEY : ORDINARY_VALUE).test(value);
}

/** Which of these variables' values and API keys must not be quoted back in an error. */
export function secretsAmong(env: Record<string, string | undefined>, ...keys: (string | undefined)[]): string[] {
  const named = [...Object.entries(env), ...keys.map((key) => ["KEY", key])];
  return named.flatMap(([name = "", value]) => (value && isSecret(name, value) ? value : []));
}

export const redact = (text: string, secrets: readonly string[]): string =>
  secrets.reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);
