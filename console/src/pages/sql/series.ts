// Makes a chart's series of a result's rows.
import { isDigits, spell, type Value } from "../../lib/json";
import type { Shape } from "../../ui/plot";
import { isNumeric, isTemporal, type Result } from "./query";

export const SERIES_MAX = 8;
export const BARS_MAX = 200;

/** Indexes of columns. With no `y`, every numeric column is a series; with `split`, each of its values is. */
export interface Axes {
  x: number;
  y?: number;
  split?: number;
}

const numberOf = (value?: Value) => (isDigits(value) ? Number(value.rawJSON) : null);

/** A time with no zone is drawn as if in UTC, so that it reads as it was written. */
function secondsOf(value?: Value) {
  if (typeof value !== "string") return null;
  const ms = Date.parse(/T[\d:.]+$/.test(value) ? `${value}Z` : value);
  return Number.isNaN(ms) ? null : ms / 1000;
}

/** Time goes along if there is one, and otherwise the first text; another text splits the series. */
export function guessAxes({ columns }: Result): Axes {
  const labels = columns.flatMap((column, index) => (isNumeric(column) ? [] : index));
  const x = columns.some(isTemporal) ? columns.findIndex(isTemporal) : (labels[0] ?? 0);
  return { x, split: labels.length === 2 ? labels.find((index) => index !== x) : undefined };
}

export function makeSeries({ columns, rows }: Result, { x, y, split }: Axes, asBars: boolean) {
  const along = columns[x] ?? { name: "", type: "" };
  const scale = asBars ? null : isTemporal(along) ? secondsOf : isNumeric(along) ? numberOf : null;
  const numeric = columns.flatMap((column, index) => (isNumeric(column) && index !== x ? index : []));
  const measures = y === undefined ? numeric.slice(0, split === undefined ? undefined : 1) : [y];

  const points = new Map<string | number, { label: string; values: Map<string, number> }>();
  const names = new Set<string>();
  for (const row of rows) {
    const label = spell(row[x] ?? null);
    const place = scale ? scale(row[x]) : label;
    if (place === null) continue;
    const point = points.get(place) ?? { label, values: new Map() };
    points.set(place, point);
    for (const measure of measures) {
      const name = split === undefined ? (columns[measure]?.name ?? "") : spell(row[split] ?? null);
      const value = numberOf(row[measure]);
      names.add(name);
      if (value !== null) point.values.set(name, (point.values.get(name) ?? 0) + value);
    }
  }

  const ordered = scale
    ? [...points].sort(([a], [b]) => Number(a) - Number(b))
    : [...points].slice(0, BARS_MAX);
  const shown = [...names].slice(0, SERIES_MAX);
  const labels = ordered.map(([, { label }]) => label);
  return {
    names: shown,
    labels,
    x: (scale ? (scale === secondsOf ? "time" : "number") : labels) as Shape["x"],
    data: [
      ordered.map(([place], index) => (scale ? Number(place) : index)),
      ...shown.map((name) => ordered.map(([, { values }]) => values.get(name) ?? null)),
    ],
    isCut: ordered.length < points.size || shown.length < names.size,
    isSummed: points.size * (split === undefined ? 1 : names.size) < rows.length,
  };
}
