import { path } from "../../lib/api";
import { count, time, words } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import type { Column, Table } from "../../lib/types";
import { Badge, toneOf } from "../../ui/badge";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";
import { Await, Empty } from "../../ui/states";
import type { TabProps } from "./tab";

const CHANGES_SHOWN = 12;

interface Version {
  id: number;
  first_snapshot_ms: number | null;
  changes: { change: string; column: string; type: string; was?: string }[];
}

const isOwn = (name: string) => ["_kafka", "_raw", "_rescued"].includes(name);

function Notes({ table, column }: { table: Table; column: Column }) {
  const rescued = Object.hasOwn(table.rescued ?? {}, column.name) && table.rescued?.[column.name];
  return (
    <span class="names">
      {table.key?.includes(column.name) && <Badge tone="info">Key</Badge>}
      {!column.committed && <Badge>Not yet committed</Badge>}
      {rescued ? <Badge tone="warn">{count(rescued)} rescued</Badge> : null}
      {isOwn(column.name) && <Badge>tarn's own</Badge>}
    </span>
  );
}

function Changes({ version, isCurrent }: { version: Version; isCurrent: boolean }) {
  const changes = version.changes.filter(({ column }) => !isOwn(column));
  const lines = changes.map(({ change, column, type, was }) => (
    <p key={`${change} ${column}`}>
      <Badge tone={toneOf(change)}>{words(change)}</Badge>
      <code>
        {change === "renamed" && `${was} → `}
        {column} <span class="type">{change === "retyped" ? `${was} → ${type}` : type}</span>
      </code>
    </p>
  ));
  return (
    <li>
      <h3>
        Version {version.id} {isCurrent && <Badge tone="info">Current</Badge>}
        <span class="muted">{version.first_snapshot_ms && time(version.first_snapshot_ms)}</span>
      </h3>
      {lines.slice(0, CHANGES_SHOWN)}
      {lines.length > CHANGES_SHOWN && (
        <details>
          <summary>{count(lines.length - CHANGES_SHOWN)} more</summary>
          {lines.slice(CHANGES_SHOWN)}
        </details>
      )}
      {lines.length === 0 && (
        <p class="muted">{version.id ? "None of your columns changed." : "Made with no columns."}</p>
      )}
    </li>
  );
}

export function SchemaTab({ table }: TabProps) {
  const history = useGet<{ current_id: number; schemas: Version[] }>(
    path`tables/${table.name}/schemas`,
    5000,
  );
  const columns = (table.columns ?? []).toSorted((a, b) => Number(isOwn(a.name)) - Number(isOwn(b.name)));
  return (
    <div class="halves uneven">
      <Card title="Columns" note={count(columns.length)}>
        {columns.length === 0 ? (
          <Empty icon="table" title="No columns yet">
            The first records bring them.
          </Empty>
        ) : (
          <List
            rows={columns}
            columns={[
              { title: "Name", look: "code", cell: ({ name }) => name },
              { title: "Type", look: "code wide type", cell: ({ type }) => type },
              { title: "Notes", cell: (column) => <Notes table={table} column={column} /> },
            ]}
          />
        )}
      </Card>
      <Card title="History">
        <Await on={history}>
          {({ schemas, current_id }) => (
            <ol class="timeline">
              {schemas.map((version) => (
                <Changes key={version.id} version={version} isCurrent={version.id === current_id} />
              ))}
            </ol>
          )}
        </Await>
      </Card>
    </div>
  );
}
