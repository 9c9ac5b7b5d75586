import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { path } from "../../lib/api";
import { count, exactTime, NOTHING, time, words } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import { tableName } from "../../lib/quote";
import { Badge } from "../../ui/badge";
import { Icon } from "../../ui/icon";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";
import { Await, Empty } from "../../ui/states";
import { openQuery } from "../sql/draft";
import { RollbackDialog, type Snapshot, TagDialog, UntagDialog } from "./snapshot-dialogs";
import type { TabProps } from "./tab";

const SNAPSHOTS_MAX = 1000;

interface History {
  current_id: Snapshot["id"] | null;
  snapshot_count: number;
  snapshots: Snapshot[];
  refs: { name: string; type: string; snapshot_id: Snapshot["id"]; kept_until_ms: number | null }[];
}

interface Props {
  topic: string;
  history: History;
  show: (dialog: VNode) => void;
  close: () => void;
}

function Quiet({ act, children }: { act: () => void; children: string }) {
  return (
    <button type="button" class="quiet" onClick={act}>
      {children}
    </button>
  );
}

const everything = (topic: string) => `SELECT *\nFROM ${tableName(topic)}\nLIMIT 100`;

function SnapshotList({ topic, history, show, close }: Props) {
  const notes = ({ id, is_ancestor, engine }: Snapshot) => (
    <span class="names">
      {id === history.current_id && <Badge tone="good">Current</Badge>}
      {!is_ancestor && <Badge tone="warn">Not in effect</Badge>}
      {engine && <Badge>{engine}</Badge>}
      {history.refs
        .filter(({ snapshot_id }) => snapshot_id === id)
        .map(({ name }) => (
          <Badge key={name} tone="info">
            <Icon name="tag" />
            {name}
          </Badge>
        ))}
    </span>
  );
  const actions = (snapshot: Snapshot) => (
    <span class="row-actions">
      <Quiet act={() => openQuery(everything(topic), { at: String(snapshot.id) })}>Query</Quiet>
      <Quiet act={() => show(<TagDialog topic={topic} snapshot={snapshot} close={close} />)}>Tag…</Quiet>
      {snapshot.id !== history.current_id && (
        <Quiet act={() => show(<RollbackDialog topic={topic} snapshot={snapshot} close={close} />)}>
          Roll back…
        </Quiet>
      )}
    </span>
  );
  return (
    <List
      rows={history.snapshots}
      keyOf={({ id }) => String(id)}
      pageSize={15}
      columns={[
        { title: "Time, UTC", look: "code", cell: ({ timestamp_ms }) => exactTime(timestamp_ms) },
        { title: "Id", look: "code muted", cell: ({ id }) => id },
        { title: "Operation", cell: ({ operation }) => words(operation ?? NOTHING) },
        { title: "Added", look: "number", cell: ({ added_rows }) => count(added_rows || null) },
        { title: "Removed", look: "number", cell: ({ removed_rows }) => count(removed_rows || null) },
        { title: "Rows", look: "number", cell: ({ rows }) => count(rows) },
        { title: "Notes", look: "wide", cell: notes },
        { title: "", cell: actions },
      ]}
    />
  );
}

function TagList({ topic, history, show, close }: Props) {
  const actions = ({ name, type }: History["refs"][number]) => (
    <span class="row-actions">
      <Quiet act={() => openQuery(everything(topic), { tag: name })}>Query</Quiet>
      {type === "tag" && (
        <Quiet act={() => show(<UntagDialog topic={topic} tag={name} close={close} />)}>Remove…</Quiet>
      )}
    </span>
  );
  return (
    <Card title="Tags and branches" note={count(history.refs.length)}>
      <List
        rows={history.refs}
        keyOf={({ name }) => name}
        pageSize={10}
        columns={[
          { title: "Name", look: "wide", cell: ({ name }) => name },
          { title: "Snapshot", look: "code muted", cell: ({ snapshot_id }) => snapshot_id },
          { title: "Expires, UTC", cell: ({ kept_until_ms: ms }) => (ms ? time(ms) : "Never") },
          { title: "", cell: actions },
        ]}
      />
    </Card>
  );
}

export function SnapshotsTab({ table: { name: topic }, changed }: TabProps) {
  const loaded = useGet<History>(path`tables/${topic}/history?limit=${SNAPSHOTS_MAX}`, 4000);
  const [dialog, show] = useState<VNode | null>(null);
  const close = () => {
    show(null);
    loaded.reload();
    changed();
  };
  const tagNow = (
    <button type="button" onClick={() => show(<TagDialog topic={topic} close={close} />)}>
      <Icon name="tag" />
      Tag now…
    </button>
  );
  return (
    <>
      <Await on={loaded}>
        {(history) => (
          <>
            <Card title="Snapshots" note={count(history.snapshot_count)} actions={tagNow}>
              {history.snapshots.length ? (
                <SnapshotList {...{ topic, history, show, close }} />
              ) : (
                <Empty icon="clock" title="No snapshots yet">
                  Each commit makes one.
                </Empty>
              )}
            </Card>
            {history.refs.length > 0 && <TagList {...{ topic, history, show, close }} />}
          </>
        )}
      </Await>
      {dialog}
    </>
  );
}
