import { useMemo, useState } from "preact/hooks";
import { compact, count } from "../../lib/format";
import { Segments, Select } from "../../ui/controls";
import { colorAt, Plot, type Shape, Swatch } from "../../ui/plot";
import { Empty } from "../../ui/states";
import { isNumeric, isTemporal, type Result } from "./query";
import { type Axes, BARS_MAX, guessAxes, makeSeries, SERIES_MAX } from "./series";

export function Chart({ result }: { result: Result }) {
  const { columns } = result;
  const [axes, setAxes] = useState(() => guessAxes(result));
  const [form, setForm] = useState(columns.some(isTemporal) || columns.every(isNumeric) ? "line" : "bars");
  const [pointed, point] = useState<number | null>(null);
  const series = useMemo(() => makeSeries(result, axes, form === "bars"), [result, axes, form]);
  const shape = useMemo<Shape>(
    () => ({
      x: series.x,
      colors: series.names.map((_, index) => colorAt(index)),
      format: compact,
      bars: form === "bars",
    }),
    [series, form],
  );

  const choice = (label: string, axis: keyof Axes, none?: string) => (
    <Select
      label={label}
      value={String(axes[axis] ?? "")}
      set={(value) => setAxes({ ...axes, [axis]: value ? Number(value) : undefined })}
      options={[
        ...(none ? [["", none] as const] : []),
        ...columns.flatMap((column, index) =>
          axis !== "y" || isNumeric(column) ? [[String(index), column.name] as const] : [],
        ),
      ]}
    />
  );
  return (
    <div class="chart">
      <div class="toolbar">
        <Segments
          label="Form"
          value={form}
          set={setForm}
          options={[
            ["bars", "Bars"],
            ["line", "Lines"],
          ]}
        />
        {choice("Along", "x")}
        {choice("Value", "y", axes.split === undefined ? "Every number" : "The first number")}
        {choice("Split by", "split", "Nothing")}
        <span class="muted">
          {series.isCut && `At most ${SERIES_MAX} series and ${BARS_MAX} labels are drawn. `}
          {series.isSummed && "Rows at the same place are added up."}
        </span>
      </div>
      {series.names.length === 0 ? (
        <Empty icon="overview" title="Nothing to draw">
          A chart needs a column of numbers, and another to go along.
        </Empty>
      ) : (
        <>
          <Plot
            label={`${series.names.join(", ")} by ${columns[axes.x]?.name}`}
            shape={shape}
            data={series.data}
            point={point}
          />
          <p class="legend">
            {pointed !== null && <strong>{series.labels[pointed]}</strong>}
            {series.names.map((name, index) => (
              <span key={name}>
                <Swatch color={colorAt(index)} />
                {name} {pointed !== null && <strong>{count(series.data[index + 1]?.[pointed])}</strong>}
              </span>
            ))}
          </p>
        </>
      )}
    </div>
  );
}
