import { useState } from "preact/hooks";
import { path, post } from "../../lib/api";
import { ago, amount, count, NOTHING, sentence } from "../../lib/format";
import { useAction, useGet } from "../../lib/hooks";
import type { Job } from "../../lib/types";
import { Badge, State, toneOf } from "../../ui/badge";
import { Code } from "../../ui/code";
import { Icon } from "../../ui/icon";
import { TableLinks } from "../../ui/kinds";
import { Card, Page, Stats } from "../../ui/layout";
import { Await, Notice } from "../../ui/states";
import { Copies } from "./copies";
import { jobState, kindLabel, lagOf } from "./graph";
import { RerunDialog } from "./rerun";

function Findings({ check }: { check: NonNullable<Job["details"]>["check"] }) {
  const failure = check?.last_failure;
  if (!check || !failure) return null;
  const place = failure.partition ? ` in partition ${failure.partition}` : "";
  const holds = check.holding.length ? " It holds the table's readiness back." : "";
  return (
    <Notice
      tone="warn"
      of={{
        message: `the check found ${amount(failure.rows, "bad row")}${place}, ${ago(failure.at_ms)}`,
        hint: `${count(check.failures)} of ${amount(check.runs, "run")} failed.${holds}`,
      }}
    />
  );
}

function Details({ job }: { job: Job }) {
  const { details, last_work: work, last_error: error } = job;
  const isFailing = toneOf(job.state) === "bad";
  const outside = details?.definition?.sources?.join(", ") ?? details?.definition?.brokers;
  const text = details?.definition?.sql ?? details?.definition?.to;
  const links = (names?: string[] | null) => (names?.length ? <TableLinks names={names} /> : NOTHING);
  const figures: Parameters<typeof Stats>[0]["of"] = [["Lag", lagOf({ ...job, ...details })]];
  if (outside) figures.push(["Source", <code key="source">{outside}</code>]);
  if (details?.outputs) figures.push(["Reads", links(details.inputs)], ["Writes", links(details.outputs)]);
  return (
    <>
      <Notice of={isFailing ? error : null} />
      <Findings check={details?.check} />
      <Stats of={figures} />
      {job.kind === "cdc" && <Copies job={job} />}
      {text && (
        <Card title="Definition">
          <div class="padded">
            <Code>{text}</Code>
          </div>
        </Card>
      )}
      <div class="halves">
        <Card title="Last work" note={work && ago(work.at_ms)}>
          <p class={work ? "padded" : "padded muted"}>{work ? sentence(work.summary) : "None yet."}</p>
        </Card>
        <Card title="Last error" note={error && ago(error.at_ms)}>
          <p class={error ? "padded" : "padded muted"}>{error ? sentence(error.message) : "None."}</p>
        </Card>
      </div>
    </>
  );
}

export function JobPage({ name }: { name: string }) {
  const loaded = useGet<Job>(path`jobs/${name}`, 1000);
  const [isAsking, setAsking] = useState(false);
  const steering = useAction();
  const job = loaded.data;
  const steer = () =>
    steering.run(() => post(path`jobs/${name}/${job?.paused ? "resume" : "pause"}`).then(loaded.reload));
  const badges = job && (
    <>
      <Badge>{kindLabel(job.kind)}</Badge>
      <State is={jobState({ state: job.state, needs_rerun: job.details?.needs_rerun })} />
    </>
  );
  const actions = job && (
    <>
      <button type="button" aria-busy={steering.busy} onClick={steer}>
        <Icon name={job.paused ? "play" : "pause"} />
        {job.paused ? "Resume" : "Pause"}
      </button>
      <button type="button" onClick={() => setAsking(true)}>
        Rerun…
      </button>
    </>
  );
  return (
    <Page title={name} parent={["Jobs", "jobs"]} badges={badges} actions={actions}>
      <Notice of={steering.error} />
      <Await on={loaded}>{(data) => <Details job={data} />}</Await>
      {job && isAsking && <RerunDialog job={job} close={() => setAsking(false)} />}
    </Page>
  );
}
