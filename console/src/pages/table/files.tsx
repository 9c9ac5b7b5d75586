// The health of a table's files, and its maintenance.
import { useState } from "preact/hooks";
import { path, post } from "../../lib/api";
import { ago, amount, count, percent, sentence, size } from "../../lib/format";
import { link } from "../../lib/route";
import { State } from "../../ui/badge";
import { Code } from "../../ui/code";
import { Confirm } from "../../ui/dialog";
import { Card, Stats } from "../../ui/layout";
import { Empty, Notice } from "../../ui/states";
import type { TabProps } from "./tab";

interface Compaction {
  steps: { task: string; summary: string }[];
}

function CompactDialog({ table, changed, close }: TabProps & { close: () => void }) {
  return (
    <Confirm<Compaction>
      title={`Compact ${table.name}`}
      verb="Compact"
      close={close}
      request={(dryRun) => post(path`tables/${table.name}/compact?dry_run=${String(dryRun)}`)}
      preview={({ steps }) =>
        steps.length === 0 ? (
          <p>The committed files need no work.</p>
        ) : (
          steps.map(({ task, summary }, index) => (
            <p key={index}>
              <strong>{sentence(task)}:</strong> {summary}
            </p>
          ))
        )
      }
      done={({ steps }) => {
        changed();
        return `Maintenance is done, in ${amount(steps.length, "step")}`;
      }}
    >
      <p>This commits the table and does all of its maintenance now, expiry included. Producers go on.</p>
    </Confirm>
  );
}

export function FilesTab({ table, changed }: TabProps) {
  const [isAsking, setAsking] = useState(false);
  const { file_bytes: sizes, maintenance: job, advice = [] } = table;
  const compact = (
    <button type="button" onClick={() => setAsking(true)}>
      Compact…
    </button>
  );
  return (
    <>
      <Card title="File health" actions={compact}>
        <Stats
          of={[
            [
              "Data files",
              count(table.files),
              table.old_spec_files ? `${count(table.old_spec_files)} partitioned the old way` : "",
            ],
            ["Median file", size(sizes?.median), sizes && `${size(sizes.min)} to ${size(sizes.max)}`],
            ["Delete files", count(table.delete_files)],
            ["Deleted rows", percent(table.delete_ratio ?? 0), "of those stored"],
            ["Snapshots", count(table.snapshots)],
          ]}
        />
        <p class="footnote">
          <code>{table.location}</code>
        </p>
      </Card>
      <div class="halves uneven">
        <Card title="Advice">
          {advice.length === 0 && <Empty icon="check" title="Nothing to improve" />}
          {advice.map(({ kind, message, command }) => (
            <div key={kind + message} class="padded stack advice">
              <p>{sentence(message)}</p>
              {command && <Code>{command}</Code>}
            </div>
          ))}
        </Card>
        {job && (
          <Card
            title="Maintenance"
            note={<State is={job.state} />}
            actions={<a href={link("jobs", job.name)}>Its job</a>}
          >
            <Notice of={job.state === "failing" ? job.last_error : null} />
            <p class="padded">
              {job.last_work
                ? `${sentence(job.last_work.task)}: ${job.last_work.summary}`
                : "It has had no work yet."}{" "}
              <span class="muted">{job.last_work && `· ${ago(job.last_work.at_ms)}`}</span>
            </p>
          </Card>
        )}
      </div>
      {isAsking && <CompactDialog table={table} changed={changed} close={() => setAsking(false)} />}
    </>
  );
}
