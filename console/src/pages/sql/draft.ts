// The query being written, which outlasts a visit to another page and ends with the tab.
import { go } from "../../lib/route";

const KEY = "tarn.query";

/** When the tables are read: at most one of these, and neither for live rows. */
export interface Point {
  at?: string;
  tag?: string;
}

export interface Draft extends Point {
  query: string;
}

let runsAtOnce = false;

export const keepDraft = (draft: Draft) => sessionStorage.setItem(KEY, JSON.stringify(draft));
export const loadDraft = (): Draft => JSON.parse(sessionStorage.getItem(KEY) ?? `{"query": ""}`);

/** Goes to the SQL page, and runs the query there. No URL can do that. */
export function openQuery(query: string, point: Point = {}) {
  keepDraft({ query, ...point });
  runsAtOnce = true;
  go("sql");
}

/** True once after openQuery. */
export function takeRunRequest() {
  const wanted = runsAtOnce;
  runsAtOnce = false;
  return wanted;
}
