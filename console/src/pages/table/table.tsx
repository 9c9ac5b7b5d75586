// One table, plain stream or view: its figures, and a tab for each of its sides.
import type { ComponentType } from "preact";
import { path, post } from "../../lib/api";
import { amount, count, NOTHING, size, sum } from "../../lib/format";
import { useAction, useGet } from "../../lib/hooks";
import { tableName } from "../../lib/quote";
import { link } from "../../lib/route";
import type { Table, View } from "../../lib/types";
import { Badge, State } from "../../ui/badge";
import { Icon } from "../../ui/icon";
import { KINDS } from "../../ui/kinds";
import { Page, Stats } from "../../ui/layout";
import { Await, Notice } from "../../ui/states";
import { toast } from "../../ui/toast";
import { openQuery } from "../sql/draft";
import { freshness, kindOf, stateOf } from "../tables/summaries";
import { ConnectTab } from "./connect";
import { DeadLettersTab } from "./dead-letters";
import { FilesTab } from "./files";
import { PartitionsTab } from "./partitions";
import { SchemaTab } from "./schema";
import { SettingsTab } from "./settings";
import { SnapshotsTab } from "./snapshots";
import type { TabProps } from "./tab";
import { TailTab } from "./tail";
import { ViewDetails } from "./view";

const TABS: { segment: string; title: string; Body: ComponentType<TabProps>; ofStreams?: boolean }[] = [
  { segment: "tail", title: "Live tail", Body: TailTab, ofStreams: true },
  { segment: "schema", title: "Schema", Body: SchemaTab },
  { segment: "partitions", title: "Partitions", Body: PartitionsTab, ofStreams: true },
  { segment: "files", title: "Files", Body: FilesTab },
  { segment: "snapshots", title: "Snapshots", Body: SnapshotsTab },
  { segment: "dead-letters", title: "Dead letters", Body: DeadLettersTab },
  { segment: "settings", title: "Settings", Body: SettingsTab, ofStreams: true },
  { segment: "connect", title: "Connect", Body: ConnectTab, ofStreams: true },
];

function Figures({ table }: { table: Table }) {
  if (table.plain)
    return (
      <Stats
        of={[
          ["Records", count(table.records)],
          ["Kafka partitions", count(table.partitions)],
        ]}
      />
    );
  return (
    <Stats
      of={[
        ["Rows", count(table.rows)],
        ["Size", size(table.bytes), amount(table.files ?? 0, "file")],
        [
          "Lake",
          freshness(table),
          table.uncommitted_rows ? `${count(table.uncommitted_rows)} to commit` : "",
        ],
        ["Key", <code key="key">{table.key?.join(", ") || NOTHING}</code>],
        ["Partitioned by", <code key="terms">{table.partition_by || NOTHING}</code>],
      ]}
    />
  );
}

function Tabs({ table, tab, changed }: TabProps & { tab?: string }) {
  const tabs = TABS.filter(({ ofStreams }) => ofStreams || !table.plain);
  const open = tabs.find(({ segment }) => segment === tab) ?? tabs[0];
  const letters = sum(Object.values(table.dead_letters ?? {}));
  return (
    <>
      <nav class="tabs" aria-label="Table">
        {tabs.map(({ segment, title }) => (
          <a
            key={segment}
            href={link("tables", table.name, segment)}
            aria-current={segment === open?.segment ? "page" : undefined}
          >
            {title}
            {segment === "dead-letters" && letters > 0 && <Badge tone="warn">{count(letters)}</Badge>}
          </a>
        ))}
      </nav>
      {open && <open.Body table={table} changed={changed} />}
    </>
  );
}

export function TablePage({ name, tab }: { name: string; tab?: string }) {
  const loaded = useGet<Table | View>(path`tables/${name}?wait_ms=1000`, 3000);
  const flushing = useAction();
  const table = loaded.data && !("kind" in loaded.data) ? loaded.data : null;
  const flush = async () => {
    await post(path`tables/${name}/flush`);
    toast("Every acknowledged record is in the lake");
    loaded.reload();
  };
  const badges = loaded.data && (
    <>
      <Badge>{KINDS[table ? kindOf(table) : "view"].label}</Badge>
      {table && <State is={stateOf(table)} />}
    </>
  );
  const actions = loaded.data && !table?.plain && (
    <>
      {table && (
        <button type="button" aria-busy={flushing.busy} onClick={() => flushing.run(flush)}>
          Commit now
        </button>
      )}
      <button
        type="button"
        class="primary"
        onClick={() => openQuery(`SELECT *\nFROM ${tableName(name)}\nLIMIT 100`)}
      >
        <Icon name="sql" />
        Query
      </button>
    </>
  );
  return (
    <Page title={name} parent={["Tables", "tables"]} badges={badges} actions={actions}>
      <Notice of={flushing.error} />
      <Await on={loaded}>
        {(data) =>
          "kind" in data ? (
            <ViewDetails view={data} />
          ) : (
            <>
              <Notice of={data.error} />
              <Notice of={data.warning} tone="warn" />
              <Figures table={data} />
              <Tabs table={data} tab={tab} changed={loaded.reload} />
            </>
          )
        }
      </Await>
    </Page>
  );
}
