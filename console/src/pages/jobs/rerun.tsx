import { path, post } from "../../lib/api";
import { sentence, time } from "../../lib/format";
import type { Job } from "../../lib/types";
import { Ask, Confirm } from "../../ui/dialog";
import { List } from "../../ui/list";

interface Rerun {
  layers: { job: string; tables: string[]; snapshot: { at_ms: number } | null; loss: string | null }[];
}

export function RerunDialog({ job, close }: { job: Job; close: () => void }) {
  const at = path`jobs/${job.name}/rerun`;
  const shared = { title: `Rerun ${job.name}`, verb: "Rerun", close };
  // Only the jobs that follow tables roll any back, and so have a dry run.
  if (!job.details?.outputs)
    return (
      <Ask {...shared} act={() => post(at).then(() => "The job starts again")}>
        <p>
          {job.kind === "cdc"
            ? "Its paused tables are emptied and loaded again. If the database no longer has the job's position, all of them are."
            : "The job looks at all of its work again, without waiting for its next try."}
        </p>
      </Ask>
    );
  return (
    <Confirm<Rerun>
      {...shared}
      danger
      request={(dry_run) => post(at, { dry_run })}
      done={() => "The job starts again"}
      preview={({ layers }) => (
        <>
          <List
            rows={layers}
            columns={[
              { title: "Job", cell: (layer) => layer.job },
              { title: "Tables", look: "wide", cell: ({ tables }) => tables.join(", ") },
              { title: "From", cell: ({ snapshot }) => (snapshot ? time(snapshot.at_ms) : "The beginning") },
            ]}
          />
          {layers.map(
            (layer) =>
              layer.loss && (
                <p key={layer.job} class="bad">
                  {sentence(layer.loss)}
                </p>
              ),
          )}
        </>
      )}
    >
      <p>Its tables, and those that follow them, are computed again.</p>
    </Confirm>
  );
}
