// A few tables with their figures. Only these are asked about, however many the node has.
import { useRef } from "preact/hooks";
import { path } from "../../lib/api";
import { count, duration, NOTHING, size } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import type { Kind, Summary } from "../../lib/types";
import { State } from "../../ui/badge";
import { KINDS, TableLink } from "../../ui/kinds";
import { List } from "../../ui/list";
import { Notice } from "../../ui/states";

export function kindOf(table: Summary): Kind {
  if (table.name.endsWith("__changelog")) return "changelog";
  if (table.name.endsWith("__dead_letters")) return "dead_letters";
  if (table.plain) return "stream";
  return table.key ? "keyed" : "append";
}

export const stateOf = (table: Summary) => (table.error ? "failing" : table.held_ms ? "held" : "healthy");

export function freshness(table?: Summary) {
  if (table?.commit_lag_ms === undefined) return NOTHING;
  return table.commit_lag_ms ? `${duration(table.commit_lag_ms)} behind` : "Up to date";
}

export function Summaries({ entries }: { entries: { name: string; kind?: Kind }[] }) {
  const names = entries.flatMap(({ name, kind }) => (kind === "view" ? [] : name)).sort();
  const answer = useGet<{ tables: Summary[] }>(
    names.length ? path`tables?names=${names.join()}` : null,
    4000,
  );
  // Rows that stay keep their figures while those of a changed list load.
  const known = useRef<Summary[]>([]);
  known.current = answer.data?.tables ?? known.current;
  const rows = entries.map(({ name, kind }) => {
    const table = known.current.find((at) => at.name === name);
    return { name, table, kind: table ? kindOf(table) : kind };
  });
  return (
    <>
      <Notice of={answer.error?.status ? answer.error : null} />
      <List
        rows={rows}
        keyOf={({ name }) => name}
        columns={[
          {
            title: "Name",
            look: "wide",
            cell: ({ name, kind }) => <TableLink name={name} kind={kind ?? "append"} />,
          },
          { title: "Kind", look: "muted", cell: ({ kind }) => kind && KINDS[kind].label },
          { title: "Rows", look: "number", cell: ({ table }) => count(table?.rows ?? table?.records) },
          { title: "Size", look: "number", cell: ({ table }) => size(table?.bytes) },
          { title: "Files", look: "number", cell: ({ table }) => count(table?.files) },
          { title: "Lake", look: "number steady", cell: ({ table }) => freshness(table) },
          { title: "State", cell: ({ table }) => table && <State is={stateOf(table)} /> },
        ]}
      />
    </>
  );
}
