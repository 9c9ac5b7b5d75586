import { useState } from "preact/hooks";
import { ago, count } from "../../lib/format";
import { useGet } from "../../lib/hooks";
import { link } from "../../lib/route";
import { Meter, State } from "../../ui/badge";
import { Filter, matcher } from "../../ui/controls";
import { TableLinks } from "../../ui/kinds";
import { Card, Page } from "../../ui/layout";
import { List } from "../../ui/list";
import { Await, Empty } from "../../ui/states";
import type { GroupSummary } from "./types";

function Groups({ groups }: { groups: GroupSummary[] }) {
  const [filter, setFilter] = useState("");
  const found = groups.filter(({ name, topics }) => [name, ...topics].some(matcher(filter)));
  const most = found.reduce((greatest, { lag }) => Math.max(greatest, lag), 0);
  return (
    <Card
      title="Groups"
      note={count(found.length)}
      actions={<Filter label="Filter by group or topic" value={filter} set={setFilter} />}
    >
      {found.length === 0 ? (
        <Empty icon="search" title="No group or topic has that name" />
      ) : (
        <List
          rows={found}
          keyOf={({ name }) => name}
          columns={[
            {
              title: "Name",
              look: "long",
              cell: ({ name }) => (
                <a class="name" href={link("groups", name)}>
                  {name}
                </a>
              ),
            },
            { title: "State", cell: ({ state }) => <State is={state} /> },
            { title: "Members", look: "number", cell: ({ member_count }) => count(member_count) },
            { title: "Topics", look: "wide", cell: ({ topics }) => <TableLinks names={topics} /> },
            { title: "Lag", look: "number", cell: ({ lag }) => count(lag) },
            { title: "", cell: ({ lag }) => <Meter tone="warn" share={lag / most} /> },
            {
              title: "Last commit",
              look: "number steady muted",
              cell: ({ committed_ms }) => ago(committed_ms),
            },
          ]}
        />
      )}
    </Card>
  );
}

export function GroupsPage() {
  const loaded = useGet<{ groups: GroupSummary[] }>("groups", 2000);
  return (
    <Page title="Consumer groups">
      <Await on={loaded}>
        {({ groups }) =>
          groups.length ? (
            <Groups groups={groups} />
          ) : (
            <Empty icon="groups" title="No consumer groups yet">
              A Kafka consumer with a <code>group.id</code> shows here, with its lag.
            </Empty>
          )
        }
      </Await>
    </Page>
  );
}
