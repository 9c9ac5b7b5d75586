// Follows a topic by long polls, and keeps its newest records.
import { useEffect, useState } from "preact/hooks";
import { type ApiError, asApiError, get, path } from "../../lib/api";
import { sum } from "../../lib/format";
import { rest } from "../../lib/hooks";

export const KEPT_MAX = 100;
const BREATH_MS = 500;
const RETRY_MS = 2000;

export type Bytes = null | string | { base64: string };

export interface KafkaRecord {
  partition: number;
  offset: number;
  timestamp_ms: number;
  key: Bytes;
  value: Bytes;
  headers: { key: Bytes; value: Bytes }[];
}

interface Batch {
  records: KafkaRecord[];
  next: number[];
  end: number[];
}

export interface Tail {
  /** Newest first; absent until the first answer. */
  records?: KafkaRecord[];
  /** Whether records came too fast for all to be shown. */
  skips?: boolean;
  error?: ApiError;
}

/** Moves each partition on, so that all together have about KEPT_MAX records left to read. */
function nearEnd(next: number[], end: number[]) {
  const behind = end.map((last, index) => last - (next[index] ?? 0));
  if (sum(behind) <= KEPT_MAX) return end.map((_, index) => next[index] ?? 0);
  const share = Math.max(1, Math.floor(KEPT_MAX / behind.filter((lag) => lag > 0).length));
  return end.map((last, index) => Math.max(next[index] ?? 0, last - share));
}

async function follow(topic: string, signal: AbortSignal, show: (change: Tail) => void) {
  const read = (query: string) => get<Batch>(`${path`tables/${topic}/records`}?${query}`, signal);
  let offsets: number[] | undefined;
  let records: KafkaRecord[] | undefined;
  while (!signal.aborted) {
    try {
      offsets ??= nearEnd([], (await read("since=latest")).end);
      const batch = await read(`offsets=${offsets}&limit=${KEPT_MAX}&wait_ms=${records ? 20_000 : 0}`);
      offsets = nearEnd(batch.next, batch.end);
      if (batch.end.length > 1) batch.records.sort((a, b) => a.timestamp_ms - b.timestamp_ms);
      records = [...batch.records.reverse(), ...(records ?? [])].slice(0, KEPT_MAX);
      show({ records, skips: sum(offsets) > sum(batch.next), error: undefined });
      await rest(BREATH_MS);
    } catch (caught) {
      if (signal.aborted) return;
      const error = asApiError(caught);
      show({ error });
      // The topic may come back with other partitions.
      if (error.status) offsets = records = undefined;
      await rest(RETRY_MS);
    }
  }
}

export function useTail(topic: string, isPaused: boolean) {
  const [tail, setTail] = useState<Tail>({});
  useEffect(() => {
    if (isPaused) return;
    const controller = new AbortController();
    follow(topic, controller.signal, (change) => setTail((old) => ({ ...old, ...change })));
    return () => controller.abort();
  }, [topic, isPaused]);
  return tail;
}
