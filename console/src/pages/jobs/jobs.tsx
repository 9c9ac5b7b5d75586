import { useMemo, useState } from "preact/hooks";
import { ago, count, sentence } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import { link } from "../../lib/route";
import { State, toneOf } from "../../ui/badge";
import { Code } from "../../ui/code";
import { Filter, matcher } from "../../ui/controls";
import { Card, Page } from "../../ui/layout";
import { List } from "../../ui/list";
import { Await, Empty } from "../../ui/states";
import { Graph, jobState, kindLabel, lagOf } from "./graph";
import { type Lineage, type LineageJob, layOut } from "./lineage";

const BOXES_MAX = 300;

const isFailing = ({ state }: LineageJob) => toneOf(state) === "bad";

function Latest({ job }: { job: LineageJob }) {
  if (isFailing(job) && job.last_error) return <span class="bad">{sentence(job.last_error.message)}</span>;
  return (
    job.last_work && (
      <>
        {sentence(job.last_work.summary)} <span class="muted">· {ago(job.last_work.at_ms)}</span>
      </>
    )
  );
}

function Jobs({ lineage, filter }: { lineage: Lineage; filter: string }) {
  const { boxes, isCut } = useMemo(() => layOut(lineage, matcher(filter), BOXES_MAX), [lineage, filter]);
  const jobs = lineage.jobs
    .filter(({ name, reads, writes }) => [name, ...reads, ...writes].some(matcher(filter)))
    .sort((a, b) => Number(isFailing(b)) - Number(isFailing(a)));
  if (jobs.length + boxes.length === 0)
    return filter ? (
      <Empty icon="search" title="No job or table has that name" />
    ) : (
      <Empty icon="jobs" title="No jobs yet">
        <p>
          A job keeps one table in step with another, or <a href={link("follow")}>with a database</a>.
        </p>
        <Code>
          {
            "tarn pipeline paid --from orders --into paid_orders \\\n  --sql \"FROM orders WHERE status = 'paid'\""
          }
        </Code>
      </Empty>
    );
  return (
    <>
      {boxes.length > 0 && (
        <Card title="Lineage" note={isCut && "There is more than fits here: filter by a name."}>
          <Graph boxes={boxes} />
        </Card>
      )}
      {jobs.length > 0 && (
        <Card title="All jobs" note={count(jobs.length)}>
          <List
            rows={jobs}
            keyOf={({ name }) => name}
            columns={[
              {
                title: "Name",
                cell: ({ name }) => (
                  <a class="name" href={link("jobs", name)}>
                    {name}
                  </a>
                ),
              },
              { title: "Kind", look: "muted", cell: ({ kind }) => kindLabel(kind) },
              { title: "State", cell: (job) => <State is={jobState(job)} /> },
              { title: "Lag", look: "number steady", cell: lagOf },
              { title: "Latest", look: "wide", cell: (job) => <Latest job={job} /> },
            ]}
          />
          <p class="footnote">A table's maintenance is listed only while it runs, fails or is paused.</p>
        </Card>
      )}
    </>
  );
}

export function JobsPage() {
  const loaded = useGet<Lineage>("lineage", 2000);
  const [filter, setFilter] = useState("");
  return (
    <Page title="Jobs" actions={<Filter label="Filter by job or table" value={filter} set={setFilter} />}>
      <Await on={loaded}>{(lineage) => <Jobs lineage={lineage} filter={filter} />}</Await>
    </Page>
  );
}
