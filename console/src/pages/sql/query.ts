// Reads POST sql as it streams: a line of columns, a line for each row, and a last one that starts with "]".
import { ApiError, errorOf, send } from "../../lib/api";
import { parseExact, type Value } from "../../lib/json";
import type { Column } from "../../lib/types";
import type { Draft } from "./draft";

export const ROWS_SHOWN_MAX = 10_000;
const BUSY_MS = 40;
const CHARACTERS_SHOWN_MAX = 32 << 20;

export interface Result {
  columns: Column[];
  rows: Value[][];
  /** False if the query has more rows than these. */
  isWhole: boolean;
  tookMs: number;
}

interface Reader {
  columns: (columns: Column[]) => void;
  /** Gives false to stop the query. */
  row: (row: Value[], characters: number) => boolean;
}

const cutShort = () =>
  new ApiError("the answer was cut short", "The node may have stopped. Run the query again.");

/** Rows that have arrived would be read with no pause. Unlike a timer, this is not slowed in a hidden tab. */
const letPageRespond = () =>
  new Promise((done) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => done(port1.close());
    port2.postMessage(null);
  });

async function* lines(response: Response) {
  const reader = (response.body as ReadableStream<BufferSource>)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = "";
  let busyUntil = performance.now() + BUSY_MS;
  try {
    for (;;) {
      const { value, done } = await reader.read().catch(() => ({ value: "", done: true }));
      if (done) break;
      const parts = (value ?? "").split("\n");
      parts[0] = rest + parts[0];
      rest = parts.pop() ?? "";
      for (const part of parts) {
        yield part;
        if (performance.now() < busyUntil) continue;
        await letPageRespond();
        busyUntil = performance.now() + BUSY_MS;
      }
    }
    if (rest.startsWith("]") && rest.endsWith("}")) yield rest;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Gives whether every row was read. Part of a result never passes for all of it. */
export async function stream(draft: Draft, signal: AbortSignal, reader: Reader) {
  for await (const line of lines(await send("POST", "sql", draft, signal))) {
    if (line.startsWith("{")) reader.columns(JSON.parse(`${line}]}`).columns);
    else if (line.startsWith("[")) {
      if (!reader.row(parseExact(line.replace(/,$/, "")) as Value[], line.length)) return false;
    } else if (line.startsWith("]")) {
      const ending = JSON.parse(`{"rows":[${line}`);
      if (ending.error) throw errorOf(ending);
      return true;
    }
  }
  throw cutShort();
}

export async function runQuery(draft: Draft, signal: AbortSignal): Promise<Result> {
  const started = performance.now();
  const rows: Value[][] = [];
  let columns: Column[] = [];
  let size = 0;
  const isWhole = await stream(draft, signal, {
    columns: (given) => {
      columns = given;
    },
    row: (row, characters) => {
      if (rows.length === ROWS_SHOWN_MAX || size > CHARACTERS_SHOWN_MAX) return false;
      rows.push(row);
      size += characters;
      return true;
    },
  });
  return { columns, rows, isWhole, tookMs: performance.now() - started };
}

export const isNumeric = ({ type }: Column) =>
  /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/.test(type);
export const isTemporal = ({ type }: Column) => /^(DATE|TIMESTAMP[\w ]*)$/.test(type);
