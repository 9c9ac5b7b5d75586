import { useState } from "preact/hooks";
import { amount, duration, words } from "../../lib/format";
import { link } from "../../lib/route";
import { toneOf } from "../../ui/badge";
import { Icon } from "../../ui/icon";
import { BOX, type Box, type LineageJob } from "./lineage";

const left = ({ column }: Box) => BOX.margin + column * (BOX.width + BOX.across);
const top = ({ row }: Box) => BOX.margin + row * (BOX.height + BOX.down);

export const jobState = ({ state, needs_rerun }: { state: string; needs_rerun?: boolean }) =>
  needs_rerun && toneOf(state) !== "bad" ? "needs_rerun" : state;

export function lagOf({ lag_ms, lag_records }: { lag_ms: number; lag_records?: number | null }) {
  if (lag_records) return amount(lag_records, "record");
  return lag_ms ? duration(lag_ms) : "None";
}

export const kindLabel = (kind: string) =>
  ({ cdc: "Database", view: "Materialized view" })[kind] ?? words(kind);

function curve(from: Box, to: Box) {
  const [x1, y1] = [left(from) + BOX.width, top(from) + BOX.height / 2];
  const [x2, y2] = [left(to) - 2, top(to) + BOX.height / 2];
  const bend = x2 - BOX.across / 2;
  return `M${x1} ${y1}H${x2 - BOX.across + 2}C${bend} ${y1} ${bend - 4} ${y2} ${x2 - 6} ${y2}H${x2}m-5 -4l5 4l-5 4`;
}

function caption(job: LineageJob) {
  const state = jobState(job);
  if (toneOf(state) === "bad") return job.last_error?.message ?? words(state);
  if (toneOf(state) === "warn") return words(state);
  return lagOf(job) === "None" ? "Up to date" : `${lagOf(job)} behind`;
}

function Node({ box, point }: { box: Box; point: (id: string | null) => void }) {
  const job = box.kind === "job" ? box.job : undefined;
  const note = job ? caption(job) : box.kind === "more" ? "" : words(box.kind);
  return (
    <a
      class={job ? `box job ${toneOf(jobState(job))}` : "box"}
      style={{
        left: `${left(box)}px`,
        top: `${top(box)}px`,
        width: `${BOX.width}px`,
        height: `${BOX.height}px`,
      }}
      href={box.job ? link("jobs", box.job.name) : link("tables", box.name)}
      title={[box.name, job?.outside, note].filter(Boolean).join("\n")}
      onPointerEnter={() => point(box.id)}
      onPointerLeave={() => point(null)}
      onFocus={() => point(box.id)}
      onBlur={() => point(null)}
    >
      <Icon name={job ? (job.outside ? "database" : "jobs") : box.kind === "view" ? "view" : "table"} />
      <span>
        <strong>{box.name}</strong>
        <small>{note}</small>
      </span>
    </a>
  );
}

export function Graph({ boxes }: { boxes: Box[] }) {
  const [pointed, point] = useState<string | null>(null);
  const width = Math.max(...boxes.map(left)) + BOX.width + BOX.margin;
  const height = Math.max(...boxes.map(top)) + BOX.height + BOX.margin;
  return (
    <div class="scroll graph">
      <div style={{ width: `${width}px`, height: `${height}px` }}>
        <svg width={width} height={height} aria-hidden="true">
          {boxes.flatMap((from) =>
            from.to.map((to) => (
              <path
                key={`${from.id} ${to.id}`}
                class={pointed === from.id || pointed === to.id ? "lit" : undefined}
                d={curve(from, to)}
              />
            )),
          )}
        </svg>
        {boxes
          .toSorted((a, b) => a.row - b.row || a.column - b.column)
          .map((box) => (
            <Node key={box.id} box={box} point={point} />
          ))}
      </div>
    </div>
  );
}
