// Completes the names of tables, and the columns of those that the query mentions.
import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { syntaxTree } from "@codemirror/language";
import { get, path } from "../../lib/api";
import { identifier, tableName } from "../../lib/quote";
import type { Column, Directory } from "../../lib/types";
import { KINDS } from "../../ui/kinds";

const TABLES_DESCRIBED_MAX = 8;
const NAME = /(?:"[^"\n]*"|\w+)(?:\.(?:"[^"\n]*"|\w+))*/g;

const FUNCTIONS = `abs any_value approx_count_distinct arg_max arg_min avg ceil coalesce concat contains count
  date_diff date_part date_trunc epoch_ms floor greatest json_extract lag lead least length list lower max median min
  now nullif quantile_cont rank regexp_extract regexp_matches replace round row_number split_part starts_with stddev
  strftime string_agg strptime substring sum time_bucket trim try_cast unnest upper`
  .split(/\s+/)
  .map((label): Completion => ({ label, detail: "function", boost: -1 }));

const plain = (name: string) => name.replaceAll('"', "").toLowerCase();

export function completer(entries: Directory["entries"]) {
  const queryable = entries.filter(({ kind }) => kind !== "stream");
  const topics = new Map(queryable.map(({ name }) => [plain(tableName(name)), name]));
  const tables = queryable.map(
    ({ name, kind }): Completion => ({
      label: name,
      apply: tableName(name),
      detail: KINDS[kind].label.toLowerCase(),
    }),
  );
  const described = new Map<string, Promise<Completion[]>>();

  function columnsOf(topic: string) {
    const columns =
      described.get(topic) ??
      get<{ columns?: Column[] }>(path`tables/${topic}?wait_ms=1000`).then(
        ({ columns = [] }) =>
          columns.map(({ name, type }) => ({
            label: name,
            apply: identifier(name),
            detail: type.replace(/<.*/s, ""),
            boost: 2,
          })),
        () => {
          described.delete(topic);
          return [];
        },
      );
    described.set(topic, columns);
    return columns;
  }

  return async (context: CompletionContext): Promise<CompletionResult | null> => {
    const word = context.matchBefore(/[\w.]*/);
    const inside = syntaxTree(context.state).resolveInner(context.pos, -1).name;
    if (!word || /String|Comment|Quoted|Number/.test(inside)) return null;
    const text = context.state.doc.toString();
    const wantsTable = /\b(from|join|describe|summarize|pivot)\s+$/i.test(
      text.slice(Math.max(0, word.from - 40), word.from),
    );
    if (wantsTable) return { from: word.from, options: tables, validFor: /^[\w.]*$/ };
    if (!word.text && !context.explicit) return null;

    const mentioned = new Set(text.match(NAME)?.flatMap((name) => topics.get(plain(name)) ?? []));
    const columns = (await Promise.all([...mentioned].slice(0, TABLES_DESCRIBED_MAX).map(columnsOf))).flat();
    const dot = word.text.lastIndexOf(".");
    return {
      from: word.from + dot + 1,
      options: dot < 0 ? [...columns, ...FUNCTIONS] : columns,
      validFor: /^\w*$/,
    };
  };
}
