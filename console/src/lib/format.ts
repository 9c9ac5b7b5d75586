// Numbers and times for people. Times are in UTC, as the node's own are.

const grouped = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const NOTHING = "–";

export const count = (value?: number | null) => (value == null ? NOTHING : grouped.format(value));
export const compact = (value: number) => short.format(value);
export const amount = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
export const percent = (share: number) => `${threeDigits.format(share * 100)}%`;
/** Starts with a capital, unless its first word is a name such as retention.ms. */
export const sentence = (text: string) =>
  text.replace(/^[a-z](?=[a-z]*(?:[ :,']|$))/, (first) => first.toUpperCase());
export const words = (name: string) =>
  sentence(name.replaceAll("_", " ").replace("json", "JSON").replace("utf8", "UTF-8"));

export function size(bytes?: number | null) {
  if (bytes == null) return NOTHING;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  while (bytes / 1024 ** unit >= 1000 && unit < units.length - 1) unit++;
  return `${threeDigits.format(bytes / 1024 ** unit)} ${units[unit]}`;
}

export function duration(ms: number) {
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ] as const;
  const [length, unit] = units.find(([least]) => ms >= least) ?? [1, "ms"];
  return `${Number((ms / length).toFixed(ms >= 10 * length ? 0 : 1))} ${unit}`;
}

/** 2024-06-01 10:00:00.250; a record's own time can be any number. */
export function exactTime(ms: number) {
  const date = new Date(ms);
  return Number.isNaN(date.getTime()) ? String(ms) : date.toISOString().replace("T", " ").slice(0, -1);
}

export const time = (ms?: number | null) => (ms == null ? NOTHING : exactTime(ms).replace(/\.\d+$/, ""));

export function ago(ms?: number | null) {
  if (ms == null) return NOTHING;
  const past = Date.now() - ms;
  return past < 2000 ? "just now" : `${duration(Math.round(past / 1000) * 1000)} ago`;
}
