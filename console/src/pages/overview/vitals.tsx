// The node's recent figures. It keeps their history, so the charts are full at once.
import { useMemo, useState } from "preact/hooks";
import { get } from "../../lib/api";
import { compact, count, duration, size, time } from "../../lib/format";
import { useLoad } from "../../lib/hooks";
import { colorAt, Plot, type Shape, Swatch } from "../../ui/plot";

const INTERVAL_MS = 2000;
const SAMPLES_MAX = 450;

type History = Record<string, number[] | undefined>;
type Unit = Pick<Shape, "format" | "floor" | "steps"> & { exact?: (value: number) => string };

const decades = Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const RECORDS: Unit = { format: compact, exact: count, floor: 4, steps: decades };
const BYTES: Unit = {
  format: size,
  floor: 1024,
  steps: Array.from({ length: 55 }, (_, power) => 2 ** power),
};
const TIME: Unit = {
  format: duration,
  floor: 1000,
  steps: [0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 21_600, 86_400, 864_000].map(
    (s) => s * 1000,
  ),
};

interface Gauge {
  title: string;
  unit: Unit;
  color: number;
  /** The member of each line, and what follows its figure. The first is the headline. */
  lines: [string, string][];
  /** A figure with no line, since it is of another order. */
  aside?: [string, string];
}

const GAUGES: Gauge[] = [
  { title: "Throughput", unit: RECORDS, color: 0, lines: [["records_per_s", "records/s"]] },
  {
    title: "Traffic",
    unit: BYTES,
    color: 0,
    lines: [
      ["bytes_in_per_s", "in/s"],
      ["bytes_out_per_s", "out/s"],
    ],
  },
  {
    title: "Freshness, at worst",
    unit: TIME,
    color: 0,
    lines: [
      ["lag_ms", "live"],
      ["commit_lag_ms", "lake"],
    ],
  },
  { title: "Consumer lag", unit: RECORDS, color: 2, lines: [["consumer_lag", "records"]] },
  {
    title: "Disk",
    unit: BYTES,
    color: 4,
    lines: [["journal_bytes", "journal"]],
    aside: ["free_bytes", "free"],
  },
  { title: "Memory", unit: BYTES, color: 6, lines: [["memory_bytes", "resident"]] },
];

async function extend(signal: AbortSignal, before: History = {}) {
  const news = await get<Record<string, number[]>>(`vitals?after_ms=${before.at_ms?.at(-1) ?? 0}`, signal);
  const joined = Object.entries(news).map(([name, values]) => [
    name,
    [...(before[name] ?? []), ...values].slice(-SAMPLES_MAX),
  ]);
  return Object.fromEntries(joined) as History;
}

function GaugeCard({ gauge, history }: { gauge: Gauge; history: History }) {
  const { title, unit, color, lines, aside } = gauge;
  const [pointed, point] = useState<number | null>(null);
  const shape = useMemo<Shape>(
    () => ({ ...unit, x: "time", colors: lines.map((_, index) => colorAt(color + index)) }),
    [unit, lines, color],
  );
  const data = useMemo(
    () => [(history.at_ms ?? []).map((ms) => ms / 1000), ...lines.map(([member]) => history[member] ?? [])],
    [history, lines],
  );
  const figure = (member: string) => {
    const value = history[member]?.at(pointed ?? -1);
    return value === undefined ? "…" : (unit.exact ?? unit.format)(value);
  };
  return (
    <section class="card gauge" aria-label={title}>
      <h2>
        {title}
        <span>{pointed !== null && time(history.at_ms?.[pointed]).slice(11)}</span>
      </h2>
      <p>
        {lines.map(([member, label], index) => (
          <span key={member}>
            {lines.length > 1 && <Swatch color={colorAt(color + index)} />}
            <strong>{figure(member)}</strong> {label}
          </span>
        ))}
        {aside && (
          <span>
            <strong>{figure(aside[0])}</strong> {aside[1]}
          </span>
        )}
      </p>
      <Plot label={`${title} over time`} shape={shape} data={data} point={point} />
    </section>
  );
}

const NO_HISTORY: History = {};

export function Vitals() {
  const history = useLoad("vitals", extend, INTERVAL_MS).data ?? NO_HISTORY;
  return (
    <div class="gauges">
      {GAUGES.map((gauge) => (
        <GaugeCard key={gauge.title} gauge={gauge} history={history} />
      ))}
    </div>
  );
}
