import { useEffect, useState } from "preact/hooks";
import { amount, duration } from "../../lib/format";
import { useAction } from "../../lib/hooks";
import { Badge } from "../../ui/badge";
import { Segments } from "../../ui/controls";
import { Icon } from "../../ui/icon";
import { Card } from "../../ui/layout";
import { Empty, Notice } from "../../ui/states";
import { toast } from "../../ui/toast";
import { Chart } from "./chart";
import { downloadCsv } from "./csv";
import type { Draft } from "./draft";
import { Grid } from "./grid";
import type { Result } from "./query";

interface ResultsProps {
  /** As it was when it ran. */
  draft: Draft;
  result: Result;
  form: string;
  setForm: (form: string) => void;
}

export function Results({ draft, result, form, setForm }: ResultsProps) {
  const saving = useAction();
  const [controller] = useState(() => new AbortController());
  useEffect(() => () => controller.abort(), [controller]);
  const save = async () =>
    toast(`Saved ${amount(await downloadCsv(draft, result, controller.signal), "row")}`);

  const point = draft.at ?? draft.tag;
  const note = (
    <>
      {result.isWhole ? "" : "The first "}
      {amount(result.rows.length, "row")} in {duration(result.tookMs)}{" "}
      {point && <Badge tone="info">As of {point}</Badge>}
    </>
  );
  const actions = (
    <>
      <Segments
        label="Show as"
        value={form}
        set={setForm}
        options={[
          ["grid", "Grid"],
          ["chart", "Chart"],
        ]}
      />
      <button type="button" disabled={saving.busy} aria-busy={saving.busy} onClick={() => saving.run(save)}>
        <Icon name="download" />
        {result.isWhole ? "Download CSV" : "Download all as CSV"}
      </button>
    </>
  );
  return (
    <Card title="Result" note={note} actions={actions}>
      <Notice of={saving.error} />
      {result.rows.length === 0 ? (
        <Empty icon="table" title="No rows">
          The query ran, and nothing matched.
        </Empty>
      ) : form === "grid" ? (
        <Grid result={result} />
      ) : (
        <Chart result={result} />
      )}
    </Card>
  );
}
