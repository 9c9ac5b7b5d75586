import { count, NOTHING, size, time } from "../../lib/format";
import type { Table } from "../../lib/types";
import { Meter, State } from "../../ui/badge";
import { Card, Stats } from "../../ui/layout";
import { List } from "../../ui/list";
import { Empty } from "../../ui/states";
import type { TabProps } from "./tab";

function ReadinessCard({ table: { readiness, watermark } }: { table: Table }) {
  if (!readiness)
    return (
      <Card title="Readiness">
        <Empty icon="clock" title="This table has no watermark">
          Set <code>tarn.event-time</code>, and schedulers can wait until a partition is complete.
        </Empty>
      </Card>
    );
  const most = Math.max(...readiness.partitions.map(({ rows }) => rows));
  return (
    <Card title="Readiness" note="In UTC">
      <Stats
        of={[
          ["Watermark", time(watermark?.ms)],
          ["Ready before", time(readiness.ready_ms)],
          ["Late rows", count(readiness.late_rows)],
        ]}
      />
      {readiness.partitions.length > 0 && (
        <List
          rows={readiness.partitions.toReversed()}
          pageSize={15}
          columns={[
            { title: "Period", look: "code", cell: ({ name }) => name },
            { title: "State", cell: ({ state }) => <State is={state} /> },
            { title: "Rows", look: "number", cell: ({ rows }) => count(rows) },
            { title: "", look: "wide", cell: ({ rows }) => <Meter share={rows / most} /> },
            { title: "Late", look: "number", cell: ({ late_rows }) => count(late_rows) },
          ]}
        />
      )}
    </Card>
  );
}

function SizesCard({ table: { partition_sizes: sizes, partition_by } }: { table: Table }) {
  if (!sizes)
    return (
      <Card title="Iceberg partitions">
        <p class="padded muted">
          {partition_by ? "None has been measured yet." : "The table is not partitioned."}
        </p>
      </Card>
    );
  const skew = `The largest, ${sizes.largest}, has ${sizes.skew.toFixed(1)} times the rows of the median one.`;
  return (
    <Card title="Iceberg partitions" note={count(sizes.count)}>
      <List
        rows={
          [
            ["Smallest", "min"],
            ["Median", "median"],
            ["Largest", "max"],
          ] as [string, "min" | "median" | "max"][]
        }
        columns={[
          { title: "Partition", look: "wide", cell: ([label]) => label },
          { title: "Rows", look: "number", cell: ([, at]) => count(sizes.rows[at]) },
          { title: "Size", look: "number", cell: ([, at]) => size(sizes.bytes[at]) },
        ]}
      />
      <p class="footnote">{skew}</p>
    </Card>
  );
}

function OffsetsCard({ table: { offsets } }: { table: Table }) {
  const most = Math.max(...offsets.map(({ start, end }) => end - start));
  return (
    <Card title="Kafka partitions" note={count(offsets.length)}>
      <List
        rows={offsets}
        pageSize={15}
        columns={[
          { title: "Partition", cell: ({ partition }) => partition },
          { title: "", look: "wide", cell: ({ start, end }) => <Meter share={(end - start) / most} /> },
          {
            title: "First offset",
            look: "number",
            cell: ({ start, end }) => (start < end ? count(start) : NOTHING),
          },
          { title: "Next offset", look: "number", cell: ({ end }) => count(end) },
        ]}
      />
    </Card>
  );
}

export function PartitionsTab({ table }: TabProps) {
  if (table.plain) return <OffsetsCard table={table} />;
  return (
    <div class="halves uneven">
      <ReadinessCard table={table} />
      <div class="stack">
        <SizesCard table={table} />
        <OffsetsCard table={table} />
      </div>
    </div>
  );
}
