// Tags and rollbacks.
import { useState } from "preact/hooks";
import { call, path, post } from "../../lib/api";
import { count, exactTime } from "../../lib/format";
import { Field } from "../../ui/controls";
import { Ask, Confirm } from "../../ui/dialog";
import { List } from "../../ui/list";

export interface Snapshot {
  /** A string where it does not fit a number. */
  id: number | string;
  timestamp_ms: number;
  operation: string | null;
  engine: string | null;
  added_rows: number;
  removed_rows: number;
  rows: number | null;
  is_ancestor?: boolean;
}

interface Props {
  topic: string;
  close: () => void;
}

export function TagDialog({ topic, snapshot, close }: Props & { snapshot?: Snapshot }) {
  const [name, setName] = useState("");
  const act = async () => {
    await post(path`tables/${topic}/tags`, { name, at: snapshot && String(snapshot.id) });
    return `Tagged as ${name}`;
  };
  return (
    <Ask title="Tag a snapshot" verb="Tag" act={act} close={close}>
      <p>
        {snapshot
          ? `The snapshot of ${exactTime(snapshot.timestamp_ms)} UTC stays`
          : "Every acknowledged record is committed, and that snapshot stays"}{" "}
        for as long as its tag does.
      </p>
      <Field label="Name" value={name} set={setName} placeholder="before-backfill" required />
    </Ask>
  );
}

export function UntagDialog({ topic, tag, close }: Props & { tag: string }) {
  const act = async () => {
    await call("DELETE", path`tables/${topic}/tags?name=${tag}`);
    return `Removed the tag ${tag}`;
  };
  return (
    <Ask title={`Remove the tag ${tag}`} verb="Remove" danger act={act} close={close}>
      <p>Its snapshot can then expire, with the files that only it needs.</p>
    </Ask>
  );
}

interface Rollback {
  result: string;
  from: Snapshot | null;
  to: Snapshot;
  restored_columns: string[];
}

function RollbackPlan({ from, to, restored_columns }: Rollback) {
  return (
    <>
      <List
        rows={
          [
            ["Now", from],
            ["Afterwards", to],
          ] as [string, Snapshot | null][]
        }
        columns={[
          { title: "Table", cell: ([label]) => label },
          { title: "As of, UTC", look: "wide", cell: ([, at]) => at && exactTime(at.timestamp_ms) },
          { title: "Rows", look: "number", cell: ([, at]) => count(at?.rows) },
        ]}
      />
      {restored_columns.length > 0 && <p>These columns come back: {restored_columns.join(", ")}.</p>}
    </>
  );
}

export function RollbackDialog({ topic, snapshot, close }: Props & { snapshot: Snapshot }) {
  return (
    <Confirm<Rollback>
      title={`Roll back ${topic}`}
      verb="Roll back"
      danger
      close={close}
      request={(dry_run) => post(path`tables/${topic}/rollback`, { to: String(snapshot.id), dry_run })}
      preview={(plan) => <RollbackPlan {...plan} />}
      worthwhile={({ result }) => result !== "unchanged"}
      done={({ to }) => `Rolled back to ${exactTime(to.timestamp_ms)} UTC`}
    >
      <p>
        Rows committed since then leave the table, and uncommitted ones apply on top. The topic keeps its
        records. To undo this, roll back to the snapshot that is current now.
      </p>
    </Confirm>
  );
}
