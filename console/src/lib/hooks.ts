import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asApiError, get } from "./api";

/** A slow answer is asked for less often, so that an open page takes a small share of the node. */
const REST_FOR_EACH_MS = 5;

export interface Loaded<T> {
  /** The last good answer, which a later failure leaves in place. */
  data?: T;
  error?: ApiError;
  reload: () => void;
}

/** Waits `ms`, and then until the page is in sight. */
export async function rest(ms: number) {
  await new Promise((done) => setTimeout(done, ms));
  if (document.hidden)
    await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
}

/** Loads whenever `key` changes, and again every `everyMs` unless that is 0. A null key loads nothing. */
export function useLoad<T>(
  key: string | null,
  load: (signal: AbortSignal, before?: T) => Promise<T>,
  everyMs = 0,
): Loaded<T> {
  const [state, setState] = useState<{ key?: string; data?: T; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  const latest = useRef(load);
  latest.current = load;

  useEffect(() => {
    if (key === null) return;
    const controller = new AbortController();
    const { signal } = controller;
    const poll = async () => {
      let data: T | undefined;
      while (!signal.aborted) {
        const started = performance.now();
        try {
          data = await latest.current(signal, data);
          if (!signal.aborted) setState({ key, data });
        } catch (error) {
          if (!signal.aborted)
            setState((old) => ({
              key,
              data: old.key === key ? old.data : undefined,
              error: asApiError(error),
            }));
        }
        if (!everyMs) return;
        await rest(Math.max(everyMs, Math.min(30_000, (performance.now() - started) * REST_FOR_EACH_MS)));
      }
    };
    poll();
    return () => controller.abort();
  }, [key, everyMs, round]);

  const reload = useCallback(() => setRound((old) => old + 1), []);
  return state.key === key ? { ...state, reload } : { reload };
}

export const useGet = <T>(at: string | null, everyMs = 0) =>
  useLoad(at, (signal) => get<T>(at ?? "", signal), everyMs);

/** Something that the user starts: whether it is under way, and how it failed. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: ApiError }>({ busy: false });
  const run = async (action: () => Promise<unknown>) => {
    setState({ busy: true });
    try {
      await action();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error: asApiError(error) });
    }
  };
  return { ...state, run };
}

export function useEvent<E extends Event>(target: EventTarget, type: string, handle: (event: E) => void) {
  const latest = useRef(handle);
  latest.current = handle;
  useEffect(() => {
    const listener = (event: Event) => latest.current(event as E);
    target.addEventListener(type, listener);
    return () => target.removeEventListener(type, listener);
  }, [target, type]);
}

/** `value`, once it has stood still for a moment. */
export function useSettled<T>(value: T, ms = 300) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}
