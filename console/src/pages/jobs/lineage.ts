// Lays out jobs, views and their tables from left to right, in the direction of the data.
import type { Job } from "../../lib/types";

export const BOX = { width: 174, height: 56, across: 38, down: 14, margin: 20 };
const LEAVES_MAX = 5;

export interface LineageJob extends Job {
  reads: string[];
  writes: string[];
  outside: string | null;
  lag_records: number | null;
  needs_rerun: boolean;
}

export interface Lineage {
  jobs: LineageJob[];
  views: { name: string; reads: string[] }[];
}

export interface Box {
  id: string;
  kind: "job" | "table" | "view" | "more";
  name: string;
  job?: LineageJob;
  from: Box[];
  to: Box[];
  column: number;
  row: number;
}

function connect({ jobs, views }: Lineage) {
  const boxes = new Map<string, Box>();
  const box = (id: string, kind: Box["kind"], name: string, job?: LineageJob) => {
    const found = boxes.get(id) ?? { id, kind, name, job, from: [], to: [], column: -1, row: 0 };
    boxes.set(id, found);
    return found;
  };
  // A name in a query may be in another letter case than its table's.
  const table = (name: string, kind: Box["kind"] = "table") => box(`table ${name.toLowerCase()}`, kind, name);
  const join = (from: Box, to: Box) => {
    from.to.push(to);
    to.from.push(from);
  };
  // A job that reads a changelog follows its table.
  const source = (name: string) => name.replace(/__changelog$/, "");
  const sources = (names: string[]) => [...new Set(names.map(source))];
  const read = new Set([...jobs, ...views].flatMap(({ reads }) => sources(reads)));

  for (const { name } of views) table(name, "view");
  for (const job of jobs.filter(
    ({ reads, writes, outside }) => reads.length + writes.length > 0 || outside,
  )) {
    const own = box(`job ${job.name}`, "job", job.name, job);
    // A materialized view's state is its own affair.
    const writes = job.writes.filter((name) => name !== `${job.name}__state`);
    const leaves = writes.filter((name) => !read.has(name));
    const hidden = new Set(leaves.length > LEAVES_MAX ? leaves.slice(LEAVES_MAX - 1) : []);
    for (const name of writes) if (!hidden.has(name)) join(own, table(name));
    if (hidden.size) join(own, box(`more ${job.name}`, "more", `${hidden.size} more tables`, job));
    for (const name of sources(job.reads)) join(table(name), own);
  }
  for (const { name, reads } of views) for (const from of sources(reads)) join(table(from), table(name));
  return [...boxes.values()];
}

/** The boxes that are joined, however indirectly. */
function families(boxes: Box[]) {
  const placed = new Set<Box>();
  return boxes.flatMap((first) => {
    if (placed.has(first)) return [];
    const family = new Set([first]);
    for (const box of family) {
      placed.add(box);
      for (const other of [...box.from, ...box.to]) family.add(other);
    }
    return [[...family]];
  });
}

/** One past the furthest of its sources. Setting it first ends a circle of views. */
function findColumn(box: Box): number {
  if (box.column < 0) {
    box.column = 0;
    box.column = Math.max(-1, ...box.from.map(findColumn)) + 1;
  }
  return box.column;
}

/** Each box goes as near to the height of its sources as there is room. Gives the next free row. */
function arrange(family: Box[], top: number) {
  const last = Math.max(...family.map(findColumn));
  for (const box of family)
    if (box.from.length === 0 && box.to.length > 0)
      box.column = Math.min(...box.to.map(({ column }) => column)) - 1;
  const wanted = ({ from }: Box) => (from.length ? Math.min(...from.map(({ row }) => row)) : top);
  const weight = ({ from, to }: Box) => (from.length ? 0 : 2) + (to.length ? 0 : 1);
  let bottom = top;
  for (let column = 0; column <= last; column++) {
    let free = top;
    const boxes = family.filter((box) => box.column === column);
    for (const box of boxes.sort((a, b) => wanted(a) - wanted(b) || weight(a) - weight(b))) {
      box.row = Math.max(free, wanted(box));
      free = box.row + 1;
    }
    bottom = Math.max(bottom, free);
  }
  return bottom;
}

/** Only the families that have a matching name, and no more of them than make about `most` boxes. */
export function layOut(lineage: Lineage, matches: (name: string) => boolean, most: number) {
  const isWanted = ({ name, job }: Box) => matches(name) || job?.writes.some(matches);
  const wanted = families(connect(lineage)).filter((family) => family.some(isWanted));
  const boxes: Box[] = [];
  let rows = 0;
  for (const family of wanted) {
    if (boxes.length >= most) break;
    rows = arrange(family, rows) + 0.25;
    boxes.push(...family);
  }
  return { boxes, isCut: boxes.length < wanted.flat().length };
}
