// The dropped tables that can still be brought back.
import { useState } from "preact/hooks";
import { path, post } from "../../lib/api";
import { ago, count, time } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import { go } from "../../lib/route";
import { Field } from "../../ui/controls";
import { Ask } from "../../ui/dialog";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";

interface DroppedTable {
  name: string;
  id: number;
  dropped_ms: number;
  expires_ms: number;
}

function UndropDialog({ table: { name, id }, close }: { table: DroppedTable; close: () => void }) {
  const [as, setAs] = useState(name);
  const act = async () => {
    await post(path`dropped/${name}/undrop`, { id, as });
    go("tables", as);
    return `${as} is back`;
  };
  return (
    <Ask title={`Bring ${name} back`} verb="Bring back" act={act} close={close}>
      <Field label="Name" value={as} set={setAs} required />
    </Ask>
  );
}

export function Dropped() {
  const dropped = useGet<{ dropped: DroppedTable[] }>("dropped", 15_000).data?.dropped ?? [];
  const [chosen, choose] = useState<DroppedTable | null>(null);
  if (dropped.length === 0) return null;
  const undrop = (table: DroppedTable) => (
    <button type="button" class="quiet" onClick={() => choose(table)}>
      Bring back…
    </button>
  );
  return (
    <Card title="Recently dropped" note={count(dropped.length)}>
      <List
        rows={dropped}
        keyOf={({ id }) => String(id)}
        pageSize={5}
        columns={[
          { title: "Name", look: "wide", cell: ({ name }) => name },
          { title: "Dropped", look: "muted", cell: ({ dropped_ms }) => ago(dropped_ms) },
          { title: "Kept until, UTC", look: "muted", cell: ({ expires_ms }) => time(expires_ms) },
          { title: "", cell: undrop },
        ]}
      />
      {chosen && <UndropDialog table={chosen} close={() => choose(null)} />}
    </Card>
  );
}
