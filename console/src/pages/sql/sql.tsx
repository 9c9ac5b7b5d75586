import { useMemo, useState } from "preact/hooks";
import { useGet, useLoad } from "../../lib/hooks";
import { tableName } from "../../lib/quote";
import type { Directory } from "../../lib/types";
import { Field, Form, Select } from "../../ui/controls";
import { Icon } from "../../ui/icon";
import { isCompanion } from "../../ui/kinds";
import { Page } from "../../ui/layout";
import { Empty, Notice, Skeleton } from "../../ui/states";
import { completer } from "./completion";
import { type Draft, keepDraft, loadDraft, takeRunRequest } from "./draft";
import { Editor } from "./editor";
import { runQuery } from "./query";
import { Results } from "./results";

const SUGGESTIONS_MAX = 5;

function TimeTravel({ draft, change }: { draft: Draft; change: (draft: Draft) => void }) {
  const mode = draft.at !== undefined ? "at" : draft.tag !== undefined ? "tag" : "live";
  const set = (to: string, value: string) =>
    change({ query: draft.query, ...(to !== "live" && { [to]: value }) });
  return (
    <>
      <Select
        label="Read"
        value={mode}
        set={(to) => set(to, "")}
        options={[
          ["live", "Live rows"],
          ["at", "At a time or snapshot"],
          ["tag", "At a tag"],
        ]}
      />
      {mode !== "live" && (
        <Field
          label={mode === "at" ? "As of" : "Tag"}
          placeholder={mode === "at" ? `${new Date().toISOString().slice(0, 16)}Z` : "before-backfill"}
          value={draft[mode] ?? ""}
          set={(value) => set(mode, value)}
          required
        />
      )}
    </>
  );
}

function Welcome({ directory, start }: { directory?: Directory; start: (query: string) => void }) {
  const tables = directory?.entries.filter(({ kind }) => kind !== "stream" && !isCompanion(kind)) ?? [];
  return (
    <Empty icon="sql" title="Ask your tables anything">
      <p>This is DuckDB's SQL, and it sees every acknowledged record.</p>
      <p class="names">
        {tables.slice(0, SUGGESTIONS_MAX).map(({ name }) => (
          <button
            key={name}
            type="button"
            onClick={() => start(`SELECT *\nFROM ${tableName(name)}\nLIMIT 100`)}
          >
            {name}
          </button>
        ))}
      </p>
    </Empty>
  );
}

export function SqlPage() {
  const directory = useGet<Directory>("directory").data;
  const complete = useMemo(() => completer(directory?.entries ?? []), [directory]);
  const [draft, setDraft] = useState(loadDraft);
  const [run, setRun] = useState(() => (takeRunRequest() ? { key: "0", draft } : null));
  const [form, setForm] = useState("grid");
  const { data: result, error } = useLoad(run?.key ?? null, (signal) =>
    runQuery(run?.draft ?? draft, signal),
  );
  const isRunning = run !== null && !result && !error;

  const change = (next: Draft) => {
    keepDraft(next);
    setDraft(next);
  };
  // The stored draft is ahead of the state, which follows the last key only at the next render.
  const start = () => {
    const latest = loadDraft();
    if (latest.query.trim()) setRun({ key: String(performance.now()), draft: latest });
  };
  const startWith = (query: string) => {
    change({ ...draft, query });
    start();
  };

  return (
    <Page title="SQL">
      <section class="card workbench" aria-label="Editor">
        <Editor
          text={draft.query}
          change={(query) => change({ ...draft, query })}
          run={start}
          complete={complete}
        />
        <Form class="toolbar" submit={start}>
          <button type="submit" class="primary" aria-busy={isRunning} disabled={!draft.query.trim()}>
            <Icon name="play" />
            Run
          </button>
          <TimeTravel draft={draft} change={change} />
          {isRunning && (
            <button type="button" onClick={() => setRun(null)}>
              Cancel
            </button>
          )}
          <span class="muted keys">
            <kbd>Ctrl</kbd> <kbd>Enter</kbd> runs, <kbd>Ctrl</kbd> <kbd>Space</kbd> completes
          </span>
        </Form>
      </section>
      {!run && <Welcome directory={directory} start={startWith} />}
      {isRunning && <Skeleton />}
      <div class="query-error">
        <Notice of={error} />
      </div>
      {run && result && (
        <Results key={run.key} draft={run.draft} result={result} form={form} setForm={setForm} />
      )}
    </Page>
  );
}
