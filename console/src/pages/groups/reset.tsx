import { useState } from "preact/hooks";
import { path, post } from "../../lib/api";
import { amount, count } from "../../lib/format";
import { Field, Select } from "../../ui/controls";
import { Confirm } from "../../ui/dialog";
import { List } from "../../ui/list";
import type { Group } from "./types";

interface Reset {
  moves: { topic: string; partition: number; from: number | null; to: number; lag: number }[];
}

function Moves({ moves }: Reset) {
  return (
    <List
      rows={moves}
      pageSize={6}
      columns={[
        { title: "Topic", look: "wide", cell: ({ topic }) => topic },
        { title: "Partition", look: "number", cell: ({ partition }) => partition },
        { title: "From", look: "number", cell: ({ from }) => count(from) },
        { title: "To", look: "number", cell: ({ to }) => count(to) },
        { title: "Lag then", look: "number", cell: ({ lag }) => count(lag) },
      ]}
    />
  );
}

export function ResetDialog({ group, close }: { group: Group; close: () => void }) {
  const [goal, setGoal] = useState("earliest");
  const [place, setPlace] = useState("");
  const [topic, setTopic] = useState("");
  const [partition, setPartition] = useState("");
  const to = goal === "place" ? place.trim() : goal;
  const body = {
    to,
    topic: topic || undefined,
    partition: topic && partition ? Number(partition) : undefined,
  };
  const partitions = group.offsets.flatMap((offset) =>
    offset.topic === topic ? String(offset.partition) : [],
  );
  const choices = (values: string[]) => [
    ["", "All"] as const,
    ...values.map((value) => [value, value] as const),
  ];
  const chooseTopic = (chosen: string) => {
    setTopic(chosen);
    setPartition("");
  };
  return (
    <Confirm<Reset>
      title={`Reset the offsets of ${group.name}`}
      verb="Reset"
      danger
      close={close}
      input={to ? JSON.stringify([body, group.member_count]) : null}
      request={(dry_run) => post(path`groups/${group.name}/reset`, { ...body, dry_run })}
      preview={(plan) => <Moves {...plan} />}
      done={({ moves }) => `Reset ${amount(moves.length, "offset")}`}
    >
      <p>Its consumers will read records again, or skip some.</p>
      <div class="fields">
        <Select
          label="Move to"
          value={goal}
          set={setGoal}
          options={[
            ["earliest", "The earliest"],
            ["latest", "The latest"],
            ["place", "A time or offset"],
          ]}
        />
        <Select label="Topic" value={topic} set={chooseTopic} options={choices(group.topics)} />
        {topic && (
          <Select label="Partition" value={partition} set={setPartition} options={choices(partitions)} />
        )}
      </div>
      {goal === "place" && (
        <Field
          label="Time or offset"
          value={place}
          set={setPlace}
          placeholder={`${new Date().toISOString().slice(0, 16)}Z`}
          required
        />
      )}
    </Confirm>
  );
}
