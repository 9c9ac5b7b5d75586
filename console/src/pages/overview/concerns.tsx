// What needs attention, worst first, each with a way to its cause.
import { useState } from "preact/hooks";
import { count, sentence } from "../../lib/format";
import { link } from "../../lib/route";
import { Icon } from "../../ui/icon";
import { Card } from "../../ui/layout";

const SHOWN_AT_FIRST = 4;

export interface Concern {
  severity: "error" | "warning";
  kind: "node" | "table" | "dead_letters" | "job";
  name: string;
  message: string;
  hint: string;
}

function placeOf({ kind, name }: Concern) {
  if (kind === "node") return undefined;
  if (kind === "job") return link("jobs", name);
  return kind === "table" ? link("tables", name) : link("tables", name, "dead-letters");
}

export function Concerns({ concerns, total }: { concerns: Concern[]; total: number }) {
  const [showsAll, setShowsAll] = useState(false);
  if (total === 0)
    return (
      <p class="all-well">
        <Icon name="check" />
        <strong>Nothing needs attention.</strong> No table or job is failing, and the disk has room.
      </p>
    );
  const toggle = concerns.length > SHOWN_AT_FIRST && (
    <button type="button" class="quiet" onClick={() => setShowsAll(!showsAll)}>
      {showsAll ? "Show fewer" : `Show ${count(concerns.length)}`}
    </button>
  );
  return (
    <Card title="Needs attention" note={count(total)} actions={toggle}>
      {concerns.slice(0, showsAll ? undefined : SHOWN_AT_FIRST).map((concern) => (
        <a
          key={`${concern.kind} ${concern.name}`}
          class={`concern ${concern.severity === "error" ? "bad" : "warn"}`}
          href={placeOf(concern)}
        >
          <Icon name="alert" />
          <span class="unseen">{concern.severity}</span>
          <strong>{concern.name}</strong>
          <span>
            {sentence(concern.message)}. <span class="muted">{concern.hint}</span>
          </span>
          {placeOf(concern) && <Icon name="next" />}
        </a>
      ))}
    </Card>
  );
}
