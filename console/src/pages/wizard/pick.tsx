import { useState } from "preact/hooks";
import { count, sentence } from "../../lib/format";
import { Check, Filter, matcher } from "../../ui/controls";
import { Card } from "../../ui/layout";
import { List } from "../../ui/list";
import { Empty } from "../../ui/states";
import type { Choices, PlannedTable } from "./plan";

export interface StepProps {
  all: PlannedTable[];
  choices: Choices;
  change: (choices: Choices) => void;
  back: () => void;
  done: () => void;
}

function Remark({ message, caution }: PlannedTable) {
  const text = message ?? caution?.message;
  return text ? <span class="warn">{sentence(text)}</span> : null;
}

export function PickStep({ all, choices, change, back, done }: StepProps) {
  const [filter, setFilter] = useState("");
  const matches = matcher(filter);
  const shown = all.filter(({ source }) => matches(source));
  const picked = new Set(choices.picked);
  const pick = (tables: PlannedTable[], isPicked: boolean) => {
    const changed = new Set(tables);
    change({
      ...choices,
      picked: all.flatMap((table) =>
        (changed.has(table) ? isPicked : picked.has(table.source)) ? table.source : [],
      ),
    });
  };
  const controls = (
    <>
      <button type="button" class="quiet" onClick={() => pick(shown, true)}>
        All
      </button>
      <button type="button" class="quiet" onClick={() => pick(shown, false)}>
        None
      </button>
      <Filter label="Filter tables" value={filter} set={setFilter} />
    </>
  );
  return (
    <Card title="Tables" note={`${count(picked.size)} of ${count(all.length)} picked`} actions={controls}>
      {shown.length === 0 ? (
        <Empty icon="database" title={filter ? "No table has that name" : "This user sees no tables there"} />
      ) : (
        <List
          rows={shown}
          keyOf={({ source }) => source}
          pageSize={15}
          columns={[
            {
              title: "Source",
              cell: (table) => (
                <Check
                  label={table.source}
                  value={picked.has(table.source)}
                  set={(on) => pick([table], on)}
                />
              ),
            },
            { title: "Becomes", look: "code muted", cell: ({ table }) => table },
            { title: "Rows, about", look: "number", cell: ({ row_estimate }) => count(row_estimate) },
            { title: "Key", look: "code", cell: ({ key }) => key?.join(", ") },
            { title: "Notes", look: "wide", cell: (table) => <Remark {...table} /> },
          ]}
        />
      )}
      <footer>
        <Check
          label="Also follow tables that are made later"
          value={choices.followsNew}
          set={(followsNew) => change({ ...choices, followsNew })}
        />
        <button type="button" onClick={back}>
          Back
        </button>
        <button type="button" class="primary" disabled={picked.size === 0} onClick={done}>
          Map columns
        </button>
      </footer>
    </Card>
  );
}
