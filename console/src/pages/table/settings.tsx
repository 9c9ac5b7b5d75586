import { useState } from "preact/hooks";
import { call, path } from "../../lib/api";
import { NOTHING } from "../../lib/format";
import { Badge } from "../../ui/badge";
import { Check, Field, Filter, matcher } from "../../ui/controls";
import { Confirm } from "../../ui/dialog";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";
import { Empty } from "../../ui/states";
import type { TabProps } from "./tab";

const SOURCES: Record<string, string> = { topic: "This table", namespace: "Namespace", node: "Node" };

// The settings under which data goes, which a dry run cannot count.
const REMOVES =
  /^(tarn\.(ttl|max-snapshots|tag-retention|replay)|retention\.|history\.expire\.|cleanup\.policy)/;

function ChangeDialog({ table, changed, name, close }: TabProps & { name: string; close: () => void }) {
  const [before] = useState(table.settings[name]);
  const [value, setValue] = useState(before?.value ?? "");
  const [unsets, setUnsets] = useState(false);
  const settings = { [name]: unsets ? null : value };
  return (
    <Confirm
      title={`Change ${name}`}
      verb="Change"
      danger={REMOVES.test(name)}
      close={close}
      input={unsets || value !== before?.value ? JSON.stringify(settings) : null}
      request={(dry_run) => call("PATCH", path`tables/${table.name}`, { settings, dry_run })}
      preview={() => (
        <p>
          The node accepts <code>{before?.value || NOTHING}</code> →{" "}
          <code>{unsets ? "its default" : value || NOTHING}</code>.{" "}
          {REMOVES.test(name) && "Data that the new value no longer keeps is removed for good."}
        </p>
      )}
      done={() => {
        changed();
        return `Changed ${name}`;
      }}
    >
      <Field label="Value" value={value} set={setValue} />
      {before?.source === "topic" && (
        <Check label="Return to the default instead" value={unsets} set={setUnsets} />
      )}
    </Confirm>
  );
}

export function SettingsTab({ table, changed }: TabProps) {
  const [filter, setFilter] = useState("");
  const [editing, edit] = useState<string | null>(null);
  const matches = matcher(filter);
  const rows = Object.entries(table.settings)
    .map(([name, setting]) => ({ name, ...setting }))
    .filter(({ name }) => matches(name))
    .sort((a, b) => Number(a.source === "default") - Number(b.source === "default"));
  const change = ({ name }: { name: string }) => (
    <button type="button" class="quiet" aria-label={`Change ${name}`} onClick={() => edit(name)}>
      Change…
    </button>
  );
  return (
    <Card title="Settings" actions={<Filter label="Filter settings" value={filter} set={setFilter} />}>
      {rows.length === 0 ? (
        <Empty icon="search" title="No setting has that name" />
      ) : (
        <List
          key={filter}
          rows={rows}
          keyOf={({ name }) => name}
          columns={[
            { title: "Name", look: "code", cell: ({ name }) => name },
            {
              title: "Value",
              look: "code wide type",
              cell: ({ value }) => value || <span class="muted">{NOTHING}</span>,
            },
            {
              title: "Set by",
              cell: ({ source }) =>
                SOURCES[source] ? (
                  <Badge tone="info">{SOURCES[source]}</Badge>
                ) : (
                  <span class="muted">Default</span>
                ),
            },
            { title: "", cell: change },
          ]}
        />
      )}
      {editing && <ChangeDialog table={table} changed={changed} name={editing} close={() => edit(null)} />}
    </Card>
  );
}
