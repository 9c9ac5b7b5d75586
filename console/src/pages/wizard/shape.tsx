// The last step. The node checks each change in a dry run, and the job starts only from one that passed.
import { useRef, useState } from "preact/hooks";
import { ApiError } from "../../lib/api";
import { amount, count, sum } from "../../lib/format";
import { useAction, useLoad, useSettled } from "../../lib/hooks";
import { Icon } from "../../ui/icon";
import { Card } from "../../ui/layout";
import { usePage } from "../../ui/list";
import { Notice } from "../../ui/states";
import { Mapping } from "./mapping";
import type { StepProps } from "./pick";
import { type Connection, define, rulesOf } from "./plan";

export function ShapeStep({
  connection,
  all,
  choices,
  change,
  back,
  done,
}: StepProps & { connection: Connection }) {
  const rules = rulesOf(all, choices);
  const wanted = JSON.stringify(rules);
  const checked = useLoad(useSettled(wanted) === wanted ? wanted : null, (signal) =>
    define(connection, { ...rules, dry_run: true }, signal),
  );
  const latest = useRef(all);
  latest.current = checked.data?.tables ?? latest.current;

  const picked = new Set(choices.picked);
  const plans = new Map(latest.current.map((table) => [table.source, table]));
  const tables = all
    .filter(({ source }) => picked.has(source))
    .map((proposed) => {
      const shape = choices.shapes[proposed.source] ?? {};
      const planned = plans.get(proposed.source) ?? proposed;
      const isKeyless = shape.key?.length === 0;
      return {
        proposed,
        shape,
        planned: isKeyless ? { ...planned, message: "it needs a key", hint: "" } : planned,
      };
    });
  const { shown, pager } = usePage(tables, 14);
  const [source, open] = useState(choices.picked[0] ?? "");
  const current = tables.find(({ proposed }) => proposed.source === source);
  const flawed = tables.filter(({ planned }) => planned.message).length;
  const isReady = checked.data?.obstacles.length === 0 && flawed === 0;

  const starting = useAction();
  const start = async () => {
    const [obstacle] = (await define(connection, rules)).obstacles;
    if (obstacle) throw new ApiError(obstacle.message, obstacle.hint);
    done();
  };
  const rows = count(sum(tables.map(({ proposed }) => proposed.row_estimate)));
  const verdict = flawed
    ? `${amount(flawed, "table")} to mend or leave out`
    : `${amount(tables.length, "table")} and about ${rows} rows to load`;

  return (
    <Card title="Columns, keys and partitioning" note={current && `${source} → ${current.proposed.table}`}>
      <div class="shaping">
        <nav aria-label="Picked tables">
          {shown.map(({ planned }) => (
            <button
              key={planned.source}
              type="button"
              aria-pressed={planned.source === source}
              onClick={() => open(planned.source)}
            >
              <span class={planned.message ? "bad" : "good"}>
                <Icon name={planned.message ? "alert" : "check"} />
              </span>
              <span>{planned.source}</span>
            </button>
          ))}
          {pager}
        </nav>
        {current && (
          <Mapping
            key={source}
            {...current}
            change={(shape) => change({ ...choices, shapes: { ...choices.shapes, [source]: shape } })}
          />
        )}
      </div>
      <Notice of={starting.error ?? checked.error ?? checked.data?.obstacles[0]} />
      <footer>
        <span class="muted" role="status">
          {checked.data ? verdict : !checked.error && "Checking…"}
        </span>
        <button type="button" onClick={back}>
          Back
        </button>
        <button
          type="button"
          class="primary"
          disabled={!isReady || starting.busy}
          aria-busy={starting.busy}
          onClick={() => starting.run(start)}
        >
          Start following
        </button>
      </footer>
    </Card>
  );
}
