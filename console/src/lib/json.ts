// JSON without rounding: snapshot ids, 64-bit integers and decimals do not fit a JavaScript number.

/** A number as the node spelt it. JSON.stringify spells it the same. */
export interface Digits {
  readonly rawJSON: string;
}

export type Value = null | boolean | string | Digits | Value[] | { [name: string]: Value };

const json = JSON as unknown as {
  parse(text: string, revive: (key: string, value: unknown, context: { source: string }) => unknown): unknown;
  rawJSON(text: string): Digits;
  isRawJSON(value: unknown): value is Digits;
};

export const readsExactly = () => "rawJSON" in JSON;
export const isDigits = (value: unknown): value is Digits => json.isRawJSON(value);

/** For the API's own answers: an integer that is too large becomes a string. */
export function parseAnswer(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return json.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? source : value,
  );
}

/** For users' data: every number keeps its spelling. */
export function parseExact(text: string): Value {
  return json.parse(text, (_, value, { source }) =>
    typeof value === "number" ? json.rawJSON(source) : value,
  ) as Value;
}

/** A string as it is, and anything else as JSON. */
export const spell = (value: Value) => (typeof value === "string" ? value : JSON.stringify(value));
