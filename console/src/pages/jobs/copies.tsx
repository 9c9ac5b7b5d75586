// The tables of a followed database, and how far each is loaded.
import { count, sentence } from "../../lib/format";
import type { CopiedTable, Job } from "../../lib/types";
import { Meter, State } from "../../ui/badge";
import { TableLink } from "../../ui/kinds";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";
import { Empty } from "../../ui/states";

function Progress({ state, message, hint, copied_rows, row_estimate }: CopiedTable) {
  if (state === "paused" || state === "skipped")
    return (
      <>
        {sentence(message ?? "")}. <span class="muted">{hint}</span>
      </>
    );
  const isLoaded = state === "following";
  return (
    <span class="progress">
      <Meter
        tone={isLoaded ? "good" : "info"}
        share={isLoaded ? 1 : (copied_rows ?? 0) / (row_estimate ?? 1)}
      />
      <span class="muted">
        {isLoaded ? "Loaded" : `${count(copied_rows ?? 0)} of about ${count(row_estimate)} rows`}
      </span>
    </span>
  );
}

export function Copies({ job: { details } }: { job: Job }) {
  const tables = details?.tables ?? [];
  const counts = Object.entries(details?.counts ?? {}).flatMap(([state, n]) =>
    n ? `${count(n)} ${state}` : [],
  );
  return (
    <Card title="Tables" note={counts.join(", ")}>
      {tables.length === 0 ? (
        <Empty icon="database" title="Looking for tables" />
      ) : (
        <List
          rows={tables}
          keyOf={({ source }) => source}
          columns={[
            { title: "Source", look: "code", cell: ({ source }) => source },
            {
              title: "Table",
              cell: ({ table, state }) => state !== "skipped" && <TableLink name={table} kind="keyed" />,
            },
            { title: "State", cell: ({ state }) => <State is={state} /> },
            { title: "Progress", look: "wide", cell: (table) => <Progress {...table} /> },
          ]}
        />
      )}
    </Card>
  );
}
