// A chart that fills its box. A canvas cannot follow the theme, so its colours suit both.
import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";

export const COLORS = [
  "#14a89b",
  "#7c7ff2",
  "#e39a1c",
  "#e2609a",
  "#3d9bea",
  "#86b32d",
  "#b07ad9",
  "#e8734a",
];
const AXIS = { stroke: "#7b8791", font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
const GRID = { stroke: "#7b879126", width: 1 };

export const colorAt = (index: number) => COLORS[index % COLORS.length] as string;

export interface Shape {
  colors: string[];
  format: (value: number) => string;
  /** Seconds since 1970, any numbers, or the places of these labels. */
  x: "time" | "number" | string[];
  /** The least top of the scale, so that a flat line at zero has a sensible one. */
  floor?: number;
  /** The steps that the scale may take. */
  steps?: number[];
  bars?: boolean;
}

function bars(index: number, count: number) {
  const width = 0.76 / count;
  const x0 = (plot: uPlot) => Array.from(plot.data[0], (x) => x - 0.38 + index * width);
  const disp = { x0: { unit: 1, values: x0 }, size: { unit: 1, values: () => [width * 0.92] } };
  return uPlot.paths.bars?.({ radius: [0.08, 0], disp });
}

function fade(color: string) {
  return ({ ctx, bbox }: uPlot) => {
    const gradient = ctx.createLinearGradient(0, bbox.top || 0, 0, bbox.top + bbox.height || 0);
    gradient.addColorStop(0, `${color}47`);
    gradient.addColorStop(1, `${color}05`);
    return gradient;
  };
}

function clock(plot: uPlot, splits: number[]) {
  const { min, max } = plot.scales.x ?? {};
  const step = (splits[1] ?? Infinity) - (splits[0] ?? 0);
  const isLong = (max ?? 0) - (min ?? 0) > 86_400;
  const [from, to] = step >= 86_400 && isLong ? [0, 10] : [isLong ? 5 : 11, step < 60 ? 19 : 16];
  return splits.map((seconds) => new Date(seconds * 1000).toISOString().slice(from, to).replace("T", " "));
}

function xAxis({ x }: Shape): uPlot.Axis {
  const axis = { ...AXIS, size: 26, space: 96, grid: { show: false } };
  if (x === "number") return axis;
  if (x === "time")
    return { ...axis, space: (_, __, min, max) => (max - min > 86_400 ? 96 : 60), values: clock };
  const longest = Math.min(18, Math.max(...x.map((label) => label.length)));
  const cut = (label = "") => (label.length > longest ? `${label.slice(0, longest - 1)}…` : label);
  const incrs = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000];
  return { ...axis, space: longest * 7 + 12, incrs, values: (_, splits) => splits.map((at) => cut(x[at])) };
}

function options(shape: Shape, point: (index: number | null) => void): uPlot.Options {
  const { x, colors, format, floor = 0 } = shape;
  const series = colors.map((color, index) =>
    shape.bars
      ? { fill: color, width: 0, paths: bars(index, colors.length), points: { show: false } }
      : {
          stroke: color,
          width: 1.75,
          fill: index || colors.length > 2 ? undefined : fade(color),
          points: { space: 200 },
        },
  );
  return {
    width: 0,
    height: 0,
    padding: [10, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { size: shape.bars ? 0 : 7 } },
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    scales: {
      x: Array.isArray(x) ? { time: false, range: [-0.6, x.length - 0.4] } : { time: x === "time" },
      y: {
        range: (_, min, max) => [Math.min(0, min * 1.1), Math.max(max * 1.15, floor) || (min < 0 ? 0 : 1)],
      },
    },
    axes: [
      xAxis(shape),
      {
        ...AXIS,
        size: (_, labels) => 22 + 6 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
        space: 30,
        grid: GRID,
        incrs: shape.steps,
        values: (_, splits) => splits.map(format),
      },
    ],
    series: [{}, ...series],
    hooks: { setCursor: [(plot) => point(plot.cursor.idx ?? null)] },
  };
}

interface PlotProps {
  label: string;
  /** A new one builds the chart again; new data only redraws it. */
  shape: Shape;
  data: (number | null)[][];
  /** Told which point the pointer is at. Must not change. */
  point: (index: number | null) => void;
}

export function Plot({ label, shape, data, point }: PlotProps) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latest = useRef(data as uPlot.AlignedData);
  latest.current = data as uPlot.AlignedData;

  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const measure = () => ({ width: element.clientWidth, height: element.clientHeight });
    const chart = new uPlot({ ...options(shape, point), ...measure() }, latest.current, element);
    const observer = new ResizeObserver(() => chart.setSize(measure()));
    observer.observe(element);
    plot.current = chart;
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [shape, point]);
  useLayoutEffect(() => plot.current?.setData(data as uPlot.AlignedData), [data]);

  return <div ref={box} class="plot" role="img" aria-label={label} />;
}

export function Swatch({ color }: { color: string }) {
  return <i class="swatch" style={{ background: color }} />;
}
