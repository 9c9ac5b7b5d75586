// One table's columns as they will be, with its key and its partitioning.
import { NOTHING } from "../../lib/format";
import { Check, Field } from "../../ui/controls";
import { List } from "../../ui/list";
import { Notice } from "../../ui/states";
import type { PlannedTable, Shaping } from "./plan";

interface MappingProps {
  /** As the node proposed it, and as it now plans it. */
  proposed: PlannedTable;
  planned: PlannedTable;
  shape: Shaping;
  change: (shape: Shaping) => void;
}

const toggled = (names: string[], name: string, isIn: boolean) =>
  isIn ? [...names, name] : names.filter((at) => at !== name);
const term = (name: string) => (/^\w+$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);

export function Mapping({ proposed, planned, shape, change }: MappingProps) {
  const key = shape.key ?? proposed.key ?? [];
  const omit = shape.omit ?? [];
  const partition = shape.partition ?? planned.partition_by ?? proposed.partition_by ?? "";
  const kept = proposed.columns.filter(({ name }) => !omit.includes(name));
  const ideas = [
    ...kept
      .filter(({ type }) => /^(date|timestamp)/.test(type ?? ""))
      .slice(0, 2)
      .flatMap(({ name }) => [`day(${term(name)})`, `month(${term(name)})`]),
    ...key.slice(0, 1).map((name) => `bucket(16, ${term(name)})`),
    "",
  ];
  return (
    <div class="mapping">
      <Notice of={planned.message ? { message: planned.message, hint: planned.hint } : null} />
      <Notice of={planned.caution} tone="warn" />
      <List
        rows={proposed.columns}
        keyOf={({ name }) => name}
        columns={[
          {
            title: "Copy",
            cell: ({ name }) => (
              <Check
                bare
                label={`Copy ${name}`}
                value={!omit.includes(name)}
                set={(on) => change({ ...shape, omit: toggled(omit, name, !on) })}
              />
            ),
          },
          { title: "Column", look: "code", cell: ({ name }) => name },
          { title: "In the database", look: "code muted", cell: ({ source_type }) => source_type },
          {
            title: "In tarn",
            look: "code wide type",
            cell: ({ name, type }) => (omit.includes(name) ? NOTHING : type),
          },
          {
            title: "Key",
            cell: ({ name }) => (
              <Check
                bare
                label={`Key by ${name}`}
                value={key.includes(name)}
                set={(on) => change({ ...shape, key: toggled(key, name, on) })}
              />
            ),
          },
        ]}
      />
      <div class="padded stack">
        <Field
          label="Partition by"
          placeholder="Not partitioned"
          value={partition}
          set={(text) => change({ ...shape, partition: text })}
        />
        <p class="names">
          {ideas.map((idea) => (
            <button
              key={idea}
              type="button"
              class="chip"
              onClick={() => change({ ...shape, partition: idea })}
            >
              {idea || "none"}
            </button>
          ))}
        </p>
      </div>
    </div>
  );
}
