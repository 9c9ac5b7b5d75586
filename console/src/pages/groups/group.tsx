import { useState } from "preact/hooks";
import { path } from "../../lib/api";
import { ago, count } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import { Meter, State } from "../../ui/badge";
import { TableLink } from "../../ui/kinds";
import { Card, Page, Stats } from "../../ui/layout";
import { List } from "../../ui/list";
import { Await } from "../../ui/states";
import { ResetDialog } from "./reset";
import type { Group } from "./types";

function Details({ group }: { group: Group }) {
  const most = group.offsets.reduce((greatest, { lag }) => Math.max(greatest, lag), 0);
  return (
    <>
      <Stats
        of={[
          ["Lag", count(group.lag), "records"],
          ["Members", count(group.member_count)],
          ["Topics", count(group.topics.length)],
          ["Last commit", ago(group.committed_ms)],
        ]}
      />
      <Card title="Offsets">
        {group.offsets.length === 0 ? (
          <p class="padded muted">The group has committed none yet.</p>
        ) : (
          <List
            rows={group.offsets}
            columns={[
              { title: "Topic", cell: ({ topic }) => <TableLink name={topic} /> },
              { title: "Partition", look: "number", cell: ({ partition }) => partition },
              { title: "Offset", look: "number", cell: ({ offset }) => count(offset) },
              { title: "End", look: "number", cell: ({ end }) => count(end) },
              { title: "Lag", look: "number", cell: ({ lag }) => count(lag) },
              { title: "", look: "wide", cell: ({ lag }) => <Meter tone="warn" share={lag / most} /> },
              {
                title: "Committed",
                look: "number steady muted",
                cell: ({ committed_ms }) => ago(committed_ms),
              },
            ]}
          />
        )}
      </Card>
      {group.members.length > 0 && (
        <Card title="Members">
          <List
            rows={group.members}
            columns={[
              { title: "Client", cell: ({ client_id }) => client_id },
              { title: "Host", cell: ({ host }) => host.replace(/^\//, "") },
              { title: "Id", look: "code wide muted", cell: ({ id }) => id },
            ]}
          />
        </Card>
      )}
    </>
  );
}

export function GroupPage({ name }: { name: string }) {
  const loaded = useGet<Group>(path`groups/${name}`, 2000);
  const [isAsking, setAsking] = useState(false);
  const group = loaded.data;
  const reset = group && (
    <button type="button" onClick={() => setAsking(true)}>
      Reset offsets…
    </button>
  );
  const close = () => {
    setAsking(false);
    loaded.reload();
  };
  return (
    <Page
      title={name}
      parent={["Consumer groups", "groups"]}
      badges={group && <State is={group.state} />}
      actions={reset}
    >
      <Await on={loaded}>{(data) => <Details group={data} />}</Await>
      {group && isAsking && <ResetDialog group={group} close={close} />}
    </Page>
  );
}
