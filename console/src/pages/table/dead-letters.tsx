import { useState } from "preact/hooks";
import { path, post } from "../../lib/api";
import { amount, count, sum, words } from "../../lib/format";
import { Badge } from "../../ui/badge";
import { Select } from "../../ui/controls";
import { Confirm } from "../../ui/dialog";
import { Card, Stats } from "../../ui/layout";
import { Empty, Notice, Skeleton } from "../../ui/states";
import { type KafkaRecord, useTail } from "./follow";
import { Records, textOf } from "./records";
import type { TabProps } from "./tab";

interface Redrive {
  letters: number;
  rows: number;
  superseded: number;
  failed: number;
  failed_by_reason: Record<string, number>;
}

const header = ({ headers }: KafkaRecord, name: string) =>
  textOf(headers.findLast(({ key }) => key === name)?.value ?? null);

function RedrivePlan({ letters, rows, superseded, failed, failed_by_reason }: Redrive) {
  const reasons = Object.entries(failed_by_reason).map(([reason, n]) => `${words(reason)} (${count(n)})`);
  return (
    <>
      <Stats
        of={[
          ["Letters", count(letters)],
          ["Become rows", count(rows)],
          ["Superseded", count(superseded)],
          ["Fail again", count(failed)],
        ]}
      />
      {failed > 0 && <p>Still failing: {reasons.join(", ")}.</p>}
    </>
  );
}

function RedriveDialog({ table, changed, close }: TabProps & { close: () => void }) {
  const [reason, setReason] = useState("");
  const reasons = Object.keys(table.dead_letters ?? {}).map((name) => [name, words(name)] as const);
  return (
    <Confirm<Redrive>
      title={`Re-drive into ${table.name}`}
      verb="Re-drive"
      close={close}
      input={reason}
      request={(dry_run) =>
        post(path`tables/${table.name}/redrive`, { reason: reason || undefined, dry_run })
      }
      preview={(plan) => <RedrivePlan {...plan} />}
      worthwhile={({ letters, failed }) => letters > failed}
      done={({ rows }) => {
        changed();
        return `Re-driven: ${amount(rows, "row")}`;
      }}
    >
      <p>The letters are decoded again, under the table's present settings. Mend their cause first.</p>
      <Select label="Reason" value={reason} set={setReason} options={[["", "Any"], ...reasons]} />
    </Confirm>
  );
}

function Letters({ topic }: { topic: string }) {
  const { records, error } = useTail(`${topic}__dead_letters`, false);
  if (!records) return error ? <Notice of={error} /> : <Skeleton />;
  if (records.length === 0) return <p class="footnote">Their topic no longer has them.</p>;
  return (
    <Records
      records={records}
      label={[
        "Reason",
        (record) => (
          <Badge key="reason" tone="warn">
            {words(header(record, "tarn.reason"))}
          </Badge>
        ),
      ]}
      more={(record) => <Notice tone="warn" of={{ message: header(record, "tarn.message") }} />}
    />
  );
}

export function DeadLettersTab({ table, changed }: TabProps) {
  const [isAsking, setAsking] = useState(false);
  const reasons = Object.entries(table.dead_letters ?? {});
  const total = sum(reasons.map(([, letters]) => letters));
  const redrive = total > 0 && (
    <button type="button" onClick={() => setAsking(true)}>
      Re-drive…
    </button>
  );
  return (
    <Card title="Dead letters" note={count(total)} actions={redrive}>
      {total === 0 ? (
        <Empty icon="check" title="No dead letters">
          A record that cannot be decoded, or lacks its key, would wait here with the reason.
        </Empty>
      ) : (
        <>
          <Stats of={reasons.map(([reason, letters]) => [words(reason), count(letters)])} />
          <Letters topic={table.name} />
          <p class="footnote">A letter that has been re-driven stays in this list, but no longer counts.</p>
        </>
      )}
      {isAsking && <RedriveDialog table={table} changed={changed} close={() => setAsking(false)} />}
    </Card>
  );
}
